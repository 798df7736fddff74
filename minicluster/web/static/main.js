// Routing, polling and the theme. A report has its data embedded, and asks no server.

const EMBEDDED = JSON.parse(byId("embedded").textContent);
// A page rests this many times the CPU time of its last answers, so as to leave the CPU to the job.
const REST_FACTOR = 50, SHORTEST_REST_MS = 1000, LONGEST_REST_MS = 30000;
let currentPage, currentKey, timer, costMs, updating = Promise.resolve(), hasCluster = true;

async function request(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("The server does not answer. If its cluster has stopped, `minicluster ui` still shows the history.");
  });
  costMs += Number(response.headers.get("Server-Timing")?.split("dur=")[1] ?? 0);
  if (response.ok) return response.json();
  const isJson = response.headers.get("Content-Type")?.includes("json");
  throw new Error(isJson ? (await response.json()).RemoteException.message : await response.text());
}

async function api(path) {
  if (!EMBEDDED) return request(`api/${path}`);
  if (Object.hasOwn(EMBEDDED, path)) return EMBEDDED[path];
  throw new Error("This report leaves out the details of ordinary attempts. `minicluster ui` has them all.");
}

function currentRoute() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  return { path: path.split("/").filter((part) => /^[\w-]+$/.test(part)), query: new URLSearchParams(query) };
}

function route() {
  const { path: [kind, appId, dag, tab], query } = currentRoute();
  if (EMBEDDED && !(kind === "app" && appId)) return location.replace(`#/app/${Object.keys(EMBEDDED)[0].split("/")[1]}`);
  const key = [kind, appId, dag, tab, query.get("vertex")].join();
  if (key !== currentKey) {
    currentKey = key;
    currentPage = kind === "app" && appId ? applicationPage(appId, Number(dag), TABS.has(tab) ? tab : "overview", query)
      : kind === "apps" ? appsPage() : clusterPage();
    byId("drawer").hidden = byId("tooltip").hidden = true;
    drawNavigation();
  }
  update();
}

/** One refresh at a time, so that a slow answer never overwrites a later one. */
function update() {
  timer = clearTimeout(timer);
  const page = currentPage;
  updating = updating.then(async () => {
    if (page !== currentPage) return;
    costMs = 0;
    let isLive = true;
    try {
      isLive = await page.refresh();
      showProblem();
    } catch (error) {
      showProblem(error);
    }
    if (page !== currentPage) return;
    // Only now, so that the last page stays until this one has something to show.
    if (!page.element.isConnected) {
      put(byId("main"), page.element);
      page.redraw?.();
    }
    document.title = printable(`${page.title ?? "Error"} · minicluster`);
    const rest = Math.min(LONGEST_REST_MS, Math.max(SHORTEST_REST_MS, REST_FACTOR * costMs));
    clearTimeout(timer);
    const isSlow = isLive && !EMBEDDED && rest > 3 * SHORTEST_REST_MS;
    put(byId("pace"), isSlow && `Updates every ${Math.round(rest / 1000)} s. Update now`).hidden = !isSlow;
    if (isLive && !EMBEDDED && !document.hidden) timer = setTimeout(poll, rest, rest);
  });
}

/** Updates, unless a job that the page shows is ending tasks too fast to follow cheaply. */
async function poll(restedMs) {
  const due = timer, [kind, appId] = currentRoute().path;
  const racing = restedMs < LONGEST_REST_MS ? await api("racing").catch(() => []) : [];
  if (timer !== due) return;
  if (!racing.some((id) => kind !== "app" || id === appId)) return update();
  put(byId("pace"), "Paused while thousands of tasks end each second. Update now").hidden = false;
  timer = setTimeout(poll, SHORTEST_REST_MS, restedMs + SHORTEST_REST_MS);
}

function showProblem(error) {
  put(byId("problem"), error?.message).hidden = !error;
}

function showMode(cluster) {
  if (hasCluster === Boolean(cluster)) return;
  hasCluster = Boolean(cluster);
  drawNavigation();
}

function drawNavigation() {
  const link = (section, text) => h("a", { href: `#/${section}`, "aria-current": section === currentPage.section && "page" }, text);
  put(byId("nav"), !EMBEDDED && [hasCluster && link("cluster", "Cluster"), link("apps", "Applications")]);
  put(byId("mode"), EMBEDDED ? "Saved report" : !hasCluster && "Kept history: no cluster is running");
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  currentPage?.redraw?.();
}

// A report may be shown in a sandbox, where storage is forbidden.
const storage = EMBEDDED ? {} : localStorage;
byId("theme").onclick = () => setTheme((storage.theme = document.documentElement.dataset.theme === "dark" ? "light" : "dark") === "dark");
prefersDark.onchange = () => setTheme(prefersDark.matches);
setTheme(storage.theme ? storage.theme === "dark" : prefersDark.matches);
byId("pace").onclick = update;
addEventListener("hashchange", route);
addEventListener("resize", () => currentPage?.redraw?.());
addEventListener("keydown", (event) => event.key === "Escape" && !byId("drawer").hidden && (location.hash = withAttempt()));
document.addEventListener("visibilitychange", () => document.hidden || update());
route();
