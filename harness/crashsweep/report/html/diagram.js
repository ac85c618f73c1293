// Rows as a sequence diagram. Text enters the page only as text nodes.

// A crash loop starts workers by the dozen, so the last lane takes all that have none.
const PROCESS_LANES = 5;
const OTHERS = "others";

function element(name, className, ...children) {
  const made = document.createElement(name);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function unpack(packed, strings) {
  return packed.map((cells) => {
    const [at, pause, kind, process, service, text, outcome] = cells.map((cell) => strings[cell]);
    return { at, pause, kind, process, service, text, outcome, key: cells[7] === 1 };
  });
}

// Processes in order of appearance, then services in a fixed order.
function lanesOf(rows) {
  const services = new Set(rows.filter(isCall).map((row) => row.service));
  const processes = new Set(
    rows.filter((row) => row.kind !== "idle" && row.process).map((row) => row.process),
  );
  const rank = (name) => [...data.services, name].indexOf(name);
  const own = [...processes].filter((name) => !services.has(name));
  return {
    processes: own.length > PROCESS_LANES ? [...own.slice(0, PROCESS_LANES - 1), OTHERS] : own,
    services: [...services].sort((a, b) => rank(a) - rank(b)),
  };
}

function isCall(row) {
  return row.kind === "operation" && row.service !== "";
}

function diagram(rows) {
  if (!rows.length) return element("p", "hint", "No rows were recorded.");
  const { processes, services } = lanesOf(rows);
  const lanes = [...processes, ...services];
  const heads = lanes.map((name) => {
    const head = element("span", services.includes(name) ? "service" : "", name);
    head.dataset.service = head.title = name;
    return head;
  });
  const steps = element("ol", "");
  for (const row of rows) {
    if (row.pause && row.kind !== "idle") steps.append(pause(row.pause));
    steps.append(step(row, lanes));
  }
  const whole = element("div", "diagram", element("div", "lanes", ...heads), steps);
  whole.style.setProperty("--lanes", Math.max(lanes.length, 1));
  return whole;
}

function pause(length) {
  const track = element("div", "track", element("span", "label", `${length} later`));
  return element("li", "pause", element("time", ""), track);
}

function step(row, lanes) {
  const ownLane = lanes.includes(row.process);
  const named = row.kind === "fault" || row.kind === "idle" || !ownLane;
  const ends = new Set([row.process, row.service].filter(Boolean));
  const route = [...ends].join(isCall(row) ? " to " : ", ");
  const label = element("span", "label");
  if (row.kind === "fault") label.append(element("b", "", "fault"), " ");
  // An arrow says who spoke to whom only to those who can see it.
  if (route) label.append(element("span", named ? "" : "spoken", `${route}: `));
  label.append(element("span", "text", row.text));
  if (row.outcome) label.append(" ", element("span", "outcome", row.outcome));
  label.title = [row.text, row.outcome].filter(Boolean).join("\n");

  const track = element("div", "track", label);
  const from = lanes.indexOf(row.process && !ownLane ? OTHERS : row.process);
  track.style.setProperty("--from", Math.max(from, 0));
  if (isCall(row)) {
    const arrow = element("span", "arrow");
    arrow.dataset.service = row.service;
    arrow.style.setProperty("--to", lanes.indexOf(row.service));
    track.append(arrow);
  } else if (row.kind === "fault" && from >= 0) {
    track.append(element("span", "strike"));
  }
  return element("li", row.key ? `${row.kind} key` : row.kind, element("time", "", row.at), track);
}
