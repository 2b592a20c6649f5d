"use strict";
// Names and logs reach the page only as text nodes and as titles, never as markup.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const collator = new Intl.Collator("en", { numeric: true });

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Spreading a long list into arguments would overflow the stack. */
function fill(parent, children) {
  const fragment = document.createDocumentFragment();
  children.forEach((child) => fragment.append(child));
  parent.replaceChildren(fragment);
}

function offer(select, values, label = (value) => value) {
  const before = select.selectedOptions[0]?.value;
  fill(select, values.map((value) => element("option", { value }, label(value))));
  if (values.includes(before)) select.value = before;
}

const distinct = (values) => [...new Set(values)];
const most = (items, figure) => items.reduce((top, item) => Math.max(top, figure(item) ?? 0), 0);
const plain = (value) => (typeof value === "string" ? value : JSON.stringify(value) ?? "-");
const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function size(bytes) {
  if (bytes === null) return "-";
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  const unit = ["B", "KiB", "MiB", "GiB", "TiB"][power];
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${unit}`;
}

function duration(seconds) {
  if (seconds === null) return "-";
  if (seconds < 100) return `${seconds.toFixed(seconds < 1 ? 2 : 1)} s`;
  return seconds < 6000 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

const cell = (text, className = "", tag = "td") => element(tag, { className, title: text }, text);
const heading = (first, ...numbers) =>
  element("tr", {}, cell(first, "", "th"), ...numbers.map((text) => cell(text, "number", "th")));

for (const row of data.rows) {
  for (const figure of ["registers", "spills", "shared"]) {
    row[figure] = row.kernels.length ? most(row.kernels, (kernel) => kernel[figure]) : null;
  }
  row.settings = Object.entries(row.params).map(([name, value]) => `${name}=${plain(value)}`);
  const words = [row.name, row.spec, row.archs, row.state, row.origin, row.reason];
  row.text = words.concat(row.kernels.map((kernel) => kernel.name)).join("\n").toLowerCase();
}

function showHeader() {
  document.title = `kjit: ${data.summary}`;
  $("summary").textContent = data.summary;
  $("out").textContent = data.out;
  const classes = document.documentElement.classList;
  const system = matchMedia("(prefers-color-scheme: dark)");
  system.onchange = () => classes.toggle("dark", system.matches);
  system.onchange();
  $("theme").onclick = () => classes.toggle("dark");

  const { total, cache } = data;
  const tile = (label, value, note) =>
    element("div", { className: "tile" }, label, element("strong", {}, value),
      cell(note, "note", "span"));
  const kernels = data.rows.reduce((sum, row) => sum + row.kernels.length, 0);
  fill($("tiles"), [
    tile("Ready", `${total.ready} of ${total.artifacts}`, `${size(total.bytes)} in all`),
    tile("Compile time", duration(total.seconds), "from an empty cache"),
    tile("Saved by the cache", duration(data.spared ? data.saved : 0),
      `${plural(data.spared, "hit")} in the last build`),
    tile("Kernels that spill", `${total.spilling}`, `of ${kernels}`),
    tile("Cache", size(cache.bytes),
      `${plural(cache.hits, "hit")} of ${cache.hits + cache.misses} ever`),
  ]);
}

function showFailures() {
  const failed = data.rows.filter((row) => row.state === "failed");
  const showMore = (count) => {
    const start = $("failure-list").children.length;
    for (const row of failed.slice(start, start + count)) {
      const title = element("span", { className: "failed" }, `${row.name} (${row.archs})`);
      $("failure-list").append(element("details", {},
        element("summary", {}, title, " ", row.reason),
        cell(row.logFile, "note", "div"),
        element("pre", {}, data.logs[row.log] ?? "")));
    }
    $("more-failures").hidden = start + count >= failed.length;
  };
  $("failures").hidden = failed.length === 0;
  $("more-failures").onclick = () => showMore(100);
  showMore(5);
}

function showTimeline() {
  const { spans } = data;
  if (!spans.length) {
    $("timeline-note").textContent = "No job has run for this directory.";
    return;
  }
  const end = most(spans, (span) => span.start + span.seconds) || 1;
  const lanes = distinct(spans.map((span) => span.lane)).sort((a, b) => a - b);
  const places = new Map(lanes.map((lane, place) => [lane, place]));
  const height = Math.max(3, Math.min(22, Math.floor(400 / lanes.length)));
  const hues = new Map(data.specs.map((spec, place) => [spec.name, (215 + place * 137) % 360]));
  const specs = new Map(data.rows.map((row) => [row.name, row.spec]));
  $("timeline").style.height = `${lanes.length * height + 2}px`;
  fill($("timeline"), spans.map((span) => {
    const title = `${span.label}\n${duration(span.seconds)}, ${size(span.peak)} of memory`;
    const isRoomy = height >= 16 && span.seconds > end / 40;
    const bar = element("div", { title }, isRoomy ? span.label : "");
    Object.assign(bar.style, {
      left: `${(100 * span.start) / end}%`,
      width: `${(100 * span.seconds) / end}%`,
      top: `${places.get(span.lane) * height}px`,
      height: `${height - 1}px`,
      lineHeight: `${height - 1}px`,
    });
    // A label is "VARIANT (ARCH): FILE", or less.
    bar.style.setProperty("--hue", hues.get(specs.get(span.label.split(/ \(|: /)[0])) ?? 215);
    return bar;
  }));
  const ticks = ["0", ...[1, 2, 3, 4].map((quarters) => duration((end * quarters) / 4))];
  fill($("axis"), ticks.map((tick) => element("span", {}, tick)));
  const when = new Date(data.builtAt * 1000).toLocaleString();
  $("timeline-note").textContent =
    `The last build that had work: ${plural(spans.length, "job")} in ${duration(end)}, ` +
    `${lanes.length} at once, ${when}`;
}

function showGroups(table, title, groups) {
  const bars = [["seconds", duration], ["bytes", size]].map(([figure, format]) => {
    const top = most(groups, (group) => group[figure]) || 1;
    return (group) => {
      const bar = cell(format(group[figure]), "number bar");
      bar.style.setProperty("--part", `${(100 * group[figure]) / top}%`);
      return bar;
    };
  });
  fill(table, [heading(title, "Ready", "Time", "Size")].concat(groups.map((group) =>
    element("tr", {}, cell(group.name),
      cell(`${group.ready}/${group.artifacts}`, group.failed ? "number failed" : "number"),
      ...bars.map((bar) => bar(group))))));
}

/** One spec's kernels for one architecture, over two of its parameters. */
function showMatrix() {
  const LONGEST_AXIS = 100;
  const ofSpec = data.rows.filter((row) => row.spec === $("matrix-spec").value);
  offer($("matrix-arch"), distinct(ofSpec.flatMap((row) => row.kernels.map((k) => k.arch))));
  const isChosen = (kernel) => kernel.arch === $("matrix-arch").value;
  const rows = ofSpec.filter((row) => row.kernels.some(isChosen));
  const valueOf = (row, name) => (name ? plain(row.params[name]) : "");
  const valuesOf = (name) => distinct(rows.map((row) => valueOf(row, name))).sort(collator.compare);
  const names = distinct(rows.flatMap((row) => Object.keys(row.params)));
  const varying = names.filter((name) => valuesOf(name).length > 1);
  const label = (name) => name || "(all)";
  offer($("matrix-down"), [...varying, ""], label);
  const down = $("matrix-down").value;
  offer($("matrix-across"), [...varying.filter((name) => name !== down), ""], label);
  const across = $("matrix-across").value;

  const figure = $("matrix-figure").value;
  const cells = new Map();
  for (const row of rows) {
    const key = JSON.stringify([valueOf(row, down), valueOf(row, across)]);
    const found = cells.get(key) ?? cells.set(key, { value: 0, spills: 0, names: [] }).get(key);
    const kernels = row.kernels.filter(isChosen);
    found.value = Math.max(found.value, most(kernels, (kernel) => kernel[figure]));
    found.spills = Math.max(found.spills, most(kernels, (kernel) => kernel.spills));
    found.names.push(row.name);
  }
  const top = most([...cells.values()], (found) => found.value) || 1;
  const heat = (found) => {
    if (!found) return cell("");
    const made = cell(`${found.value}`, found.spills ? "spill" : "");
    made.title = found.names.slice(0, 10).join("\n");
    made.title += found.spills ? `\nspills up to ${found.spills} bytes` : "";
    made.style.setProperty("--part", 0.04 + (0.5 * found.value) / top);
    return made;
  };
  const axes = [valuesOf(down), valuesOf(across)];
  const [ys, xs] = axes.map((values) => values.slice(0, LONGEST_AXIS));
  const line = (first, rest) => element("tr", {}, cell(first, "", "th"), ...rest);
  const corner = [down, across].filter(Boolean).join(" \\ ");
  fill($("matrix"), [line(corner, xs.map((x) => cell(x, "", "th")))].concat(
    ys.map((y) => line(y, xs.map((x) => heat(cells.get(JSON.stringify([y, x]))))))));
  $("matrix-note").textContent =
    "A cell has the most of any of its kernels, and a red frame if one spills." +
    (axes.some((values) => values.length > LONGEST_AXIS)
      ? ` Only the first ${LONGEST_AXIS} values of a parameter are shown.` : "");
}

function startMatrix() {
  const counts = new Map();
  for (const row of data.rows.filter((each) => each.kernels.length)) {
    counts.set(row.spec, (counts.get(row.spec) ?? 0) + 1);
  }
  if (!counts.size) {
    $("matrix-controls").hidden = true;
    $("matrix-note").textContent = "No artifact has a kernel with machine code.";
    return;
  }
  offer($("matrix-spec"), [...counts.keys()].sort((a, b) => counts.get(b) - counts.get(a)));
  $("matrix-controls").onchange = (event) => {
    // Another spec has other parameters, and starts with its own first two.
    if (event.target === $("matrix-spec")) {
      [$("matrix-down"), $("matrix-across")].forEach((select) => select.replaceChildren());
    }
    showMatrix();
  };
  showMatrix();
}

function detailOf(row, columns) {
  const lines = [row.path && `aot/${row.path}`, row.settings.join(", "), row.reason];
  const detail = element("td", { colSpan: columns },
    ...lines.filter(Boolean).map((text) => element("p", {}, text)));
  if (row.kernels.length) {
    const table = detail.appendChild(element("table", {}));
    fill(table, [heading("Kernel", "Architecture", "Registers", "Spills", "Shared")].concat(
      row.kernels.map((kernel) => element("tr", {}, cell(kernel.name), cell(kernel.arch, "number"),
        cell(`${kernel.registers}`, "number"),
        ...[kernel.spills, kernel.shared].map((bytes) => cell(size(bytes), "number"))))));
  }
  if (row.log !== null) detail.append(element("pre", {}, data.logs[row.log]));
  return element("tr", { className: "detail" }, detail);
}

/** Only one page of rows is in the document, which keeps thousands of artifacts quick. */
function startTable() {
  const PAGE = 50;
  const columns = [
    { title: "Name", key: "name" },
    { title: "State", key: "state" },
    { title: "Architectures", key: "archs" },
    { title: "Origin", key: "origin" },
    { title: "Time", key: "seconds", format: duration },
    { title: "Size", key: "bytes", format: size },
    { title: "Registers", key: "registers", format: (count) => `${count ?? "-"}` },
    { title: "Spills", key: "spills", format: size },
    { title: "Shared", key: "shared", format: size },
    { title: "Reason", key: "reason" },
  ];
  const rank = (row) => ["failed", "stale", "missing", "ready", "skipped"].indexOf(row.state);
  const sorted = [...data.rows].sort((a, b) => rank(a) - rank(b));
  let selected = sorted;
  let start = 0;

  const lineOf = (row) => {
    const name = element("button", { type: "button", title: row.name }, row.name);
    const rest = columns.slice(1).map(({ key, format }) =>
      format ? cell(format(row[key]), key === "spills" && row.spills ? "number spill" : "number")
        : cell(row[key], key === "state" ? row.state : ""));
    const line = element("tr", {}, element("td", {}, name), ...rest);
    name.onclick = () => {
      const isOpen = line.nextSibling?.className === "detail";
      name.setAttribute("aria-expanded", !isOpen);
      if (isOpen) line.nextSibling.remove();
      else line.after(detailOf(row, columns.length));
    };
    return line;
  };
  const showFrom = (first) => {
    start = first;
    const end = Math.min(start + PAGE, selected.length);
    fill($("table").tBodies[0], selected.slice(start, end).map(lineOf));
    $("shown").textContent = end ? `${start + 1} to ${end} of ${selected.length}` : "No match";
    $("previous").disabled = start === 0;
    $("next").disabled = end === selected.length;
  };
  const select = () => {
    const words = $("search").value.toLowerCase().split(/\s+/).filter(Boolean);
    const state = $("state").value;
    const onlySpills = $("spilling").checked;
    const has = (row, word) =>
      row.text.includes(word) || row.settings.some((setting) => setting.toLowerCase() === word);
    selected = sorted.filter((row) => (!state || row.state === state) &&
      (!onlySpills || row.spills) && words.every((word) => has(row, word)));
    showFrom(0);
  };
  const heads = columns.map(({ title, key, format }) => {
    const button = element("button", { type: "button" }, title);
    const head = element("th", { className: format ? "number" : "" }, button);
    button.onclick = () => {
      const before = head.getAttribute("aria-sort");
      // Of figures, the largest come first.
      const sign = (before ? before === "ascending" : format) ? -1 : 1;
      const compare = format ? (a, b) => a - b : collator.compare;
      heads.forEach((other) => other.removeAttribute("aria-sort"));
      head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const lacks = (row) => row[key] === null;
      sorted.sort((a, b) => lacks(a) - lacks(b) || sign * compare(a[key], b[key]));
      select();
    };
    return head;
  });
  $("table").tHead.append(element("tr", {}, ...heads));
  const states = distinct(sorted.map((row) => row.state));
  offer($("state"), ["", ...states], (state) => state || "any state");
  $("search").oninput = $("state").onchange = $("spilling").onchange = select;
  $("previous").onclick = () => showFrom(start - PAGE);
  $("next").onclick = () => showFrom(start + PAGE);
  select();
}

showHeader();
showFailures();
showTimeline();
showGroups($("specs"), "Spec", data.specs);
showGroups($("archs"), "Architectures", data.archs);
startMatrix();
startTable();
