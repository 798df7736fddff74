// The pages about the whole cluster: its nodes, and the applications.

const isOver = (app) => !["RUNNING", "ACCEPTED"].includes(app.state);

function clusterPage() {
  const element = h(".stack");
  const drawNodes = whenChanged((nodes) => put(racks, racksOf(nodes)));
  const head = h(".stack"), racks = h(".racks");
  async function refresh() {
    const { cluster, apps, now } = await api("cluster");
    showMode(cluster);
    if (!cluster) return location.replace("#/apps");
    const up = cluster.nodes.filter((node) => node.state === "RUNNING");
    const share = (field, format) => [0, 1].map((i) => format(sum(up, (node) => node[field][i]))).join(" / ");
    const running = apps.filter((app) => app.progress != null);
    put(head, h("h1", null, cluster.name ? `Cluster ${cluster.name}` : "Cluster"), stats([
      ["Nodes up", `${up.length} / ${cluster.nodes.length}`, up.length < cluster.nodes.length && "bad"],
      ["Containers", number(sum(up, (node) => node.containers.length))],
      ["Vcores", share("vcores", number)],
      ["Memory, GiB", share("memory_mb", (mb) => (mb / 1024).toFixed(1))],
      ["Applications running", number(running.length)],
    ]), running.length > 0 && card("Running applications", appsTable(running, now)));
    drawNodes(cluster.nodes);
    return true;
  }
  return { element: put(element, head, racks), refresh, section: "cluster", title: "Cluster" };
}

function racksOf(nodes) {
  return [...new Set(nodes.map((node) => node.rack))].sort(inOrder).map((rack) => {
    const members = nodes.filter((node) => node.rack === rack);
    return h("section.rack.stack.tight", null,
      h("h2", null, rack, h("span.muted.small", null, ` · ${count(members.length, "node")}`)),
      h(".nodes", null, members.map(nodeCard)));
  });
}

function nodeCard(node) {
  const isUp = node.state === "RUNNING";
  const usage = (label, [used, total], unit) =>
    [h("span", null, label), meter([[used, "--accent"]], total), h("span", null, `${number(used)} / ${number(total)}${unit}`)];
  return h(`.card.node${isUp ? "" : ".lost"}`, null,
    h(".row", null, h("h2", null, node.id), h("span.muted.small.grow", null, isUp && `pid ${node.pid}`),
      isUp ? h("span.pill.good", null, "Running") : pill(node.state)),
    isUp
      ? h(".usage", null, usage("Vcores", node.vcores, ""), usage("Memory", node.memory_mb, " MB"))
      : h("p.muted.small", null, "Bring it back with ", h("code", null, `minicluster node restart ${node.id}`)),
    isUp && h(".stack.tight", null, node.containers.length
      ? node.containers.map(containerChip)
      : h("span.muted.small", null, "No containers")));
}

function containerChip({ id, app_id, app_name, is_master, work }) {
  const [dag, ...attempt] = work?.attempt ?? [];
  const href = `#/app/${app_id}${work ? `/${dag}/timeline?attempt=${attempt.join(".")}` : ""}`;
  const doing = work ? `${work.vertex}, task ${attempt[1]}` : is_master ? "Application master" : "Idle";
  return h(`a.container${work ? ".busy" : ""}`, { href, title: id },
    h("span", null, doing), h("span.muted", null, `${app_name} ${shortContainer(id)}`));
}

function appsPage() {
  let data;
  const body = h(""), box = searchBox("Filter", () => draw());
  function draw() {
    const apps = data.apps.filter((app) => matches(box, app.id, app.name, app.first_dag, app.state, app.note));
    put(body, apps.length ? appsTable(apps.slice(0, 500), data.now)
      : data.apps.length ? empty("No application matches.")
      : empty("No applications yet. Try ", h("code", null, "minicluster submit wordcount IN OUT")));
  }
  const drawIfNew = whenChanged(draw);
  async function refresh() {
    data = await api("cluster");
    showMode(data.cluster);
    drawIfNew([data.apps, data.apps.every(isOver) || data.now]);
    return true;
  }
  const element = h(".stack", null, h(".row", null, h("h1.grow", null, "Applications"), box), card(null, body));
  return { element, refresh, section: "apps", title: "Applications" };
}

function appsTable(apps, now) {
  return table(["Name", "Application", "State", "Submitted", "#Time", "Progress or cause"], apps.map((app) => [
    [h("a", { href: `#/app/${app.id}` }, h("b", null, app.first_dag || app.name)), " ",
      ![app.name, ""].includes(app.first_dag) && h("span.muted.small", null, app.name)],
    h("span.mono.muted", null, app.id),
    pill(app.state),
    clock(app.submitted_at),
    app.finished_at || !isOver(app) ? duration((app.finished_at || now) - app.submitted_at) : "–",
    app.note ? h("span.muted", { title: app.note }, app.note)
      : app.is_idle ? h("span.muted", null, "Idle: waits for its client's next DAG")
      : app.progress != null && meter([[app.progress, "--accent"]], 1),
  ]));
}
