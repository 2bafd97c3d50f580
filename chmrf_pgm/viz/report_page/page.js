// Draws the facts. Users' text only ever goes into textContent or value, so it is never read as markup.

const FACES_SHOWN = 8, MOST_CHOICES = 300;
const cast = [...people.values()].filter((person) => person.own.length);
const [start, end] = facts.span, duration = Math.max(end - start, 0.001);

const find = (selector, within = document) => within.querySelector(selector);
const copy = (template) => find(`template#${template}`).content.firstElementChild.cloneNode(true);
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const unnamed = (person) => (person.number === NOBODY ? "Not a face" : `Person ${person.number}`);
const title = (person) => person.name || unnamed(person);

function clock(seconds, decimals = 1) {
  const whole = Number(Math.abs(seconds).toFixed(decimals)), minutes = Math.floor(whole / 60);
  const rest = (whole % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  const head = minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}`;
  return `${seconds < 0 ? "-" : ""}${head}:${rest}`;
}
const length = (seconds) => (seconds < 60 ? `${seconds.toFixed(1)} s` : `${clock(seconds, 0)} (${Math.round(seconds)} s)`);

function tint(node, person) {
  node.style.setProperty("--colour", person.number < 0 ? "#8a8a8a" : facts.colours[person.number % facts.colours.length]);
  return node;
}

function label(person, node = element("span", { className: "label" })) {
  node.dataset.titleOf = person.number;
  node.textContent = title(person);
  return tint(node, person);
}

// Draw a long list one step at a time.
function paged(list, items, draw, step, ifEmpty = "") {
  const more = element("button", { className: "more" });
  let shown = 0;
  more.onclick = () => {
    more.before(...items.slice(shown, (shown += step)).map(draw));
    more.textContent = `Show more (${(items.length - shown).toLocaleString("en")} left)`;
    if (shown >= items.length) more.remove();
  };
  list.replaceChildren(items.length ? "" : ifEmpty, more);
  more.onclick();
}

function showFaces(node, sources, whose) {
  find(".faces", node).append(...sources.map((src) => element("img", { src, alt: `A face of ${whose}` })));
}

function trackletView(tracklet) {
  const card = copy("tracklet");
  const sureness = facts.doubtfulBelow === null ? "" : `, ${Math.floor(100 * tracklet.sureness)}% sure`;
  card.dataset.tracklet = tracklet.id;
  showFaces(card, tracklet.thumbnails.slice(0, 2), `tracklet ${tracklet.id}`);
  find(".who", card).append(label(people.get(tracklet.person)));
  find(".when", card).textContent = `Tracklet ${tracklet.id}${sureness}`;
  find(".frames", card).append(
    `${clock(tracklet.began)} to ${clock(tracklet.ended)}`, element("br"), `frames ${tracklet.firstFrame} to ${tracklet.lastFrame}`);
  return card;
}

function trackletCard(tracklet) {
  const card = trackletView(tracklet), menu = find("select", card);
  const choices = new Set([people.get(tracklet.person), ...cast.slice(0, MOST_CHOICES)]);
  choices.delete(people.get(NOBODY));
  menu.append(
    new Option("Who is this?", ""),
    ...[...choices].map((person) => label(person, new Option("", person.number))),
    new Option("Someone else", STRANGER),
    new Option("Not a face", NOBODY));
  menu.ariaLabel = `Who is tracklet ${tracklet.id}?`;
  menu.dataset.place = tracklet.place;
  menu.value = moves.get(tracklet.place) ?? "";
  menu.onchange = () => {
    if (menu.value === "") moves.delete(tracklet.place);
    else moves.set(tracklet.place, Number(menu.value));
    refresh();
  };
  return card;
}

function personCard(person) {
  const card = tint(copy("person"), person), name = find(".name", card), own = person.own;
  const inOrder = [...own].sort((a, b) => a.began - b.began), last = own.reduce((a, b) => (b.ended > a.ended ? b : a));
  card.dataset.person = person.number;
  Object.assign(name, { value: person.name, placeholder: unnamed(person), ariaLabel: `Name of ${unnamed(person)}` });
  name.disabled = person.number === NOBODY;
  name.oninput = () => {
    person.name = name.value.trim();
    refresh();
  };
  if (person.number !== NOBODY) {
    find(".time", card).textContent = length(person.seconds);
    find(".share", card).textContent = `on screen, ${Math.round((100 * person.seconds) / duration)}%`;
    find(".bar i", card).style.width = `${Math.min((100 * person.seconds) / duration, 100)}%`;
  }
  find(".when", card).append(
    `${clock(inOrder[0].began)} to ${clock(last.ended)}, `, `frames ${inOrder[0].firstFrame} to ${last.lastFrame}`);
  // The best face of each tracklet, and their second best only if there is room.
  const pictured = own.filter((tracklet) => tracklet.thumbnails.length).slice(0, FACES_SHOWN);
  const sources = [0, 1, 2, 3].flatMap((rank) => pictured.flatMap((tracklet) => tracklet.thumbnails[rank] ?? []));
  showFaces(card, sources.slice(0, FACES_SHOWN), unnamed(person));
  find(".reject", card).hidden = person.number === NOBODY;
  find(".reject", card).onclick = () => {
    for (const { place } of own) moves.set(place, NOBODY);
    refresh();
  };
  find("summary", card).textContent = count(own.length, "tracklet");
  find("details", card).addEventListener("toggle", () => paged(find(".cards", card), inOrder, trackletCard, 60), { once: true });
  return card;
}

function timelineRow(person) {
  const row = tint(copy("row"), person), picture = find("svg", row);
  find("span", row).append(label(person));
  picture.setAttribute("viewBox", `0 0 ${duration} 1`);
  find("path", row).setAttribute("d", person.own.map((t) => `M${t.began - start} 0H${t.ended - start}V1H${t.began - start}Z`).join(""));
  picture.onclick = (event) => {
    const box = picture.getBoundingClientRect(), time = start + (duration * (event.clientX - box.left)) / box.width;
    const away = (tracklet) => Math.max(tracklet.began - time, time - tracklet.ended);
    find("#picked").replaceChildren(trackletCard(person.own.reduce((a, b) => (away(b) < away(a) ? b : a))));
    find("#picked").scrollIntoView({ block: "nearest" });
  };
  return row;
}

function drawAxis() {
  const zoom = 2 ** find("#zoom").value, axis = find(".axis div");
  find(".chart").style.width = `${100 * zoom}%`;
  const least = (duration * 80) / Math.max(axis.clientWidth, 80);
  const step = [0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800].find((s) => s >= least) ?? 3600 * Math.ceil(least / 3600);
  const first = Math.ceil(start / step);
  axis.replaceChildren(...Array.from({ length: Math.floor((end - least / 2) / step) - first + 1 }, (_, i) => {
    const time = (first + i) * step, tick = element("small", { textContent: clock(time, step < 1 ? 1 : 0) });
    tick.style.left = `${(100 * (time - start)) / duration}%`;
    return tick;
  }));
}

function companionsRow([first, second, seconds]) {
  const row = copy("pair");
  [first, second].forEach((number, side) => row.children[side].append(label(people.get(number))));
  find(".bar i", row).style.width = `${(100 * seconds) / facts.companions[0][2]}%`;
  find("b", row).textContent = length(seconds);
  return row;
}

function questionCard(question, number) {
  const card = copy("question");
  find(".sides", card).append(...question.map((place) => trackletView(tracklets[place])));
  card.querySelectorAll("select").forEach((menu) => menu.remove());
  for (const button of card.querySelectorAll("button")) {
    button.dataset.question = number;
    button.onclick = () => {
      if (answers.get(question) === button.value) answers.delete(question);
      else answers.set(question, button.value);
      refresh();
    };
  }
  return card;
}

function sentence(hint) {
  const [kind, subject, value] = cells(hint);
  return {
    same: `Tracklets ${subject} and ${value} are the same person`,
    different: `Tracklets ${subject} and ${value} are different people`,
    name: `Tracklet ${subject} is ${value}`,
    nobody: `Tracklet ${subject} is not a face`,
  }[kind];
}

function hintRow(hint) {
  const row = copy("hint");
  find("span", row).textContent = sentence(hint);
  find("button", row).onclick = () => {
    hint.undo();
    refresh();
  };
  return row;
}

// Bring everything that shows a name or a correction up to date.
function refresh() {
  const all = (selector, update) => document.querySelectorAll(selector).forEach(update);
  all("[data-title-of]", (node) => {
    const text = title(people.get(Number(node.dataset.titleOf)));
    if (node.textContent !== text) node.textContent = text;
  });
  all("select[data-place]", (menu) => (menu.value = moves.get(Number(menu.dataset.place)) ?? ""));
  all("[data-question]", (b) => (b.ariaPressed = answers.get(facts.questions[b.dataset.question]) === b.value));
  all("[data-person]", (card) => {
    const field = find(".name", card), { name } = people.get(Number(card.dataset.person));
    if (field.value.trim() !== name) field.value = name;
  });
  const hints = currentHints(), conflict = conflictIn(hints);
  paged(find("#corrections .list"), hints.reverse(), hintRow, 30, "None yet.");
  find("#count").textContent = count(hints.length, "hint") + (conflict ? ", in conflict" : "");
  find("#conflict").hidden = !conflict;
  if (conflict) find("#conflict").textContent = `"${sentence(conflict)}" contradicts other hints. Remove one of them.`;
}

let saved = hintsFile();
find("#download").onclick = () => {
  saved = hintsFile();
  element("a", { href: URL.createObjectURL(new Blob([saved], { type: "text/csv" })), download: "hints.csv" }).click();
};
window.onbeforeunload = (event) => {
  if (hintsFile() !== saved) event.preventDefault();
};
find("#zoom").oninput = window.onresize = drawAxis;

const noDoubt = facts.doubtfulBelow === null ? "Doubt was not worked out for this result." : "";
const doubtful = tracklets.filter(isDoubtful).sort((a, b) => a.sureness - b.sureness || b.faces - a.faces);
paged(find("#people .list"), cast, personCard, 20);
paged(find("#timeline .list"), cast, timelineRow, 40);
paged(find("#companions .list"), facts.companions, companionsRow, 15, "No two people share a frame.");
paged(find("#questions .list"), facts.questions, questionCard, facts.questions.length, noDoubt || "There are none.");
paged(find("#doubtful .list"), doubtful, trackletCard, 20, noDoubt || "There are none.");
drawAxis();
refresh();
