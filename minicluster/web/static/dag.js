// An application's page: its heading, the tabs of one DAG, and the drawer with one attempt.

const TABS = new Map(Object.entries({ overview: overviewTab, timeline: timelineTab, attempts: attemptsTab, counters: countersTab, locality: localityTab, logs: logsTab }));

function withAttempt(attempt) {
  const { path, query } = currentRoute();
  if (attempt) query.set("attempt", attempt.join("."));
  else query.delete("attempt");
  return `#/${path.join("/")}${String(query) && `?${query}`}`;
}

const attemptLink = (attempt, ...text) => h("a", { href: withAttempt(attempt) }, text);

/** Without a number, the page follows the DAG that runs, or else shows the last. */
function applicationPage(appId, wantedDag, tabName, query) {
  const head = h(".stack"), body = h(".stack"), root = `apps/${appId}`;
  const page = { element: h(".stack", null, head, body), refresh, section: "apps", redraw: () => tab?.redraw?.() };
  const drawHead = whenChanged(([app, outline]) => put(head, heading(app, outline, tabName, wantedDag)));
  const drawDrawer = whenChanged(([attempt, detail]) => put(byId("drawer"), attempt && attemptDetail(dag, attempt, detail)));
  let tab, dag;

  async function refresh() {
    const { now, ...app } = await api(root);
    const pinned = wantedDag || (currentRoute().query.has("attempt") && dag?.number);
    const outline = pinned ? app.dags.find((d) => d.number === pinned) : app.dags.find((d) => !d.finished_at) ?? app.dags.at(-1);
    page.title = outline?.name ?? app.name;
    drawHead([app, outline]);
    if (!outline) {
      put(body, card(null, app.diagnostics ? h("pre.bad", null, app.diagnostics) : empty(wantedDag ? "There is no such DAG." : "No DAG has reached this application.")));
      return !app.finished_at;
    }
    const path = `${root}/dags/${outline.number}`;
    if (dag?.number !== outline.number || !dag.finished_at) {
      const fresh = dag?.number === outline.number ? tab : TABS.get(tabName)(`#/app/${appId}/${outline.number}`, query);
      const [view, more] = await Promise.all([api(path), fresh.needs && api(`${path}/${fresh.needs}`)]);
      if (fresh !== tab) put(body, fresh.element);
      [tab, dag] = [fresh, view];
      tab.show({ dag, [tab.needs]: more });
    }
    const attempt = currentRoute().query.get("attempt")?.match(/^(\d+)\.(\d+)\.(\d+)$/)?.slice(1).map(Number);
    const detail = attempt && await api(`${path}/attempts/${attempt.join("/")}`).catch((error) => ({ missing: error.message }));
    if (page === currentPage) {
      const isKnown = attempt?.[0] < dag.vertices.length;
      drawDrawer([isKnown && attempt, detail]);
      byId("drawer").hidden = !isKnown;
    }
    return !app.finished_at;
  }
  return page;
}

function heading(app, dag, tabName, wantedDag) {
  async function kill() {
    if (!confirm(`Kill ${app.id} and all its tasks?`)) return;
    await request(`ws/v1/cluster/apps/${app.id}/state`, { method: "PUT", body: JSON.stringify({ state: "KILLED" }) }).then(update, showProblem);
  }
  const choices = app.dags.map((d) => [d.number, `DAG ${d.number}: ${shorten(d.name, 40)} (${d.state.toLowerCase()})`]);
  return [
    h(".row", null,
      h(".grow", null,
        h(".row", null, h("h1", null, (dag ?? app).name), pill((dag ?? app).state)),
        h("p.muted.small", null, h("span.mono", null, app.id), ` · submitted ${clock((dag ?? app).submitted_at)}`)),
      choices.length > 1 && select("DAG", choices, dag?.number, (event) => (location.hash = `#/app/${app.id}/${event.target.value}/${tabName}`)),
      app.can_be_killed && h("button.bad", { onclick: kill }, "Kill application")),
    app.notice ? h(".notice", null, app.notice) : null,
    dag && h("nav.tabs", null, [...TABS.keys()].map((name) =>
      h("a", { href: `#/app/${app.id}/${wantedDag || "current"}/${name}`, "aria-current": name === tabName && "page" }, sentence(name)))),
  ];
}

function attemptDetail(dag, attempt, detail) {
  const [vertex, task, tries] = attempt;
  const title = h(".row", null, h("h1.grow", null, attemptName(dag, [vertex, task])),
    h("button", { onclick: () => (location.hash = withAttempt()), title: "Close (Esc)", "aria-label": "Close" }, "✕"));
  if (detail.missing) return h(".stack", null, title, h(".notice", null, detail.missing));
  const facts = [
    ["State", [pill(detail.state), " ", h("span.muted", null, outcomeNote(detail))]],
    ["Node", detail.node ? `${detail.node}, pid ${detail.pid}` : "It never got a container."],
    ["Container", detail.container && h("span.mono", null, detail.container)],
    ["Locality", LOCALITIES.find(([name]) => name === detail.locality)?.[1]],
    ["Queued", duration(detail.queued_seconds)],
    ["Ran", detail.node && duration(detail.run_seconds) + (detail.input_wait_seconds ? `, of which ${duration(detail.input_wait_seconds)} waiting for input` : "")],
    ["Input", detail.splits.filter(Boolean).join("; ")],
  ];
  const printed = Object.entries(detail.output).filter(([, text]) => text);
  return h(".stack", null, title,
    detail.siblings.length > 1 && h(".row", null, detail.siblings.map((state, n) =>
      h(`a.pill.${tone(state)}`, { href: withAttempt([vertex, task, n]), "aria-current": n === tries && "true" }, `Attempt ${n}: ${state.toLowerCase()}`))),
    h("dl.facts", null, facts.filter(([, value]) => value).map(([name, value]) => [h("dt", null, name), h("dd", null, value)])),
    detail.diagnostics ? block("What went wrong", h("pre.bad", null, detail.diagnostics)) : null,
    printed.length ? printed.map(([stream, text]) => block(stream, h("pre", null, text))) : block("Output", h("p.muted", null, "It has printed nothing.")),
    counterGroups(detail.counters).map(([group, values]) =>
      table([` ${group}`, "#"], Object.entries(values).map(([name, n]) => [h("span.mono", null, name), number(n)]))));
}
