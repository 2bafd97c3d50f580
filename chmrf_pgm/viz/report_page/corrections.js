// What the reader has said, and the hints that it becomes. Nothing here touches the page.

const facts = JSON.parse(document.getElementById("facts").textContent);
const NOBODY = -1, STRANGER = -2;

const tracklets = facts.tracklets.id.map((_, place) => ({
  place,
  thumbnails: facts.thumbnails[place] ?? [],
  ...Object.fromEntries(Object.entries(facts.tracklets).map(([name, column]) => [name, column[place]])),
}));
const people = new Map(facts.people.map((person) => [person.number, { ...person, fitted: person.name, own: [] }]));
people.set(NOBODY, { number: NOBODY, name: "", fitted: "", own: [] });
// Each person's tracklets, with the most trustworthy first.
const trust = (tracklet) => tracklet.sureness ** 4 * Math.sqrt(tracklet.faces);
for (const tracklet of [...tracklets].sort((a, b) => trust(b) - trust(a))) people.get(tracklet.person).own.push(tracklet);

const given = new Set(facts.hints);
const moves = new Map(); // A tracklet's place -> a person's number, NOBODY or STRANGER.
const answers = new Map(); // A question -> "same" or "different".

const isDoubtful = (tracklet) => tracklet.sureness < (facts.doubtfulBelow ?? 0);

// As in the package, letter case and extra spaces do not make a second name.
const folded = (name) => name.normalize("NFKC").toUpperCase().split(/\s+/).join(" ");

// Who a tracklet is after the corrections. Two people with one name are one.
function identity(place) {
  const number = moves.get(place) ?? tracklets[place].person;
  return number === STRANGER ? `stranger ${place}` : identityOf(people.get(number));
}
const identityOf = (person) => (person.name ? `name ${folded(person.name)}` : `person ${person.number}`);

// The earlier hints, renamed as their people were, less those that a correction overrules.
function keptHints() {
  const kept = [];
  for (const original of given) {
    const hint = { ...original, undo: () => given.delete(original) };
    const isMoved = moves.has(hint.tracklet) || moves.has(hint.other);
    const person = people.get(tracklets[hint.tracklet].person);
    let holds;
    if (hint.kind === "name") {
      if (folded(hint.name) === folded(person.fitted)) hint.name = person.name;
      holds = hint.name && (!isMoved || identity(hint.tracklet) === `name ${folded(hint.name)}`);
    } else if (hint.kind === "nobody") {
      holds = !isMoved || moves.get(hint.tracklet) === NOBODY;
    } else {
      const areOne = identity(hint.tracklet) === identity(hint.other);
      const areJoined = areOne && person.number !== tracklets[hint.other].person;
      holds = !(isMoved || areJoined) || areOne === (hint.kind === "same");
    }
    if (holds) kept.push(hint);
  }
  return kept;
}

// Hints speak of tracklets and not of people, whose numbers change from fit to fit.
function currentHints() {
  const hints = keptHints();
  const questioned = new Set([...answers.keys()].map(([suspect]) => suspect));
  const staying = (person) => person.own.filter(({ place }) => (moves.get(place) ?? person.number) === person.number);
  // The tracklets that can stand for a person, best first.
  const anchors = (person) => {
    const all = staying(person), settled = all.filter(({ place }) => !questioned.has(place));
    return settled.length ? settled : all.slice(0, 1);
  };

  const bearers = new Map();
  for (const { name } of people.values()) bearers.set(folded(name), (bearers.get(folded(name)) ?? 0) + 1);
  const named = new Set(hints.filter((hint) => hint.kind === "name").map((hint) => hint.tracklet));
  for (const person of people.values()) {
    const isJoined = bearers.get(folded(person.name)) > 1;
    if (!person.name || (person.name === person.fitted && !isJoined)) continue;
    if (!isJoined && staying(person).some(({ place }) => named.has(place))) continue;
    // One tracklet is enough to name a person. To join two, it could be moved alone, so all sure ones are named.
    const pinned = anchors(person).filter((tracklet, rank) => rank === 0 || (isJoined && !isDoubtful(tracklet)));
    for (const { place } of pinned.filter(({ place }) => !named.has(place))) {
      hints.push({ kind: "name", tracklet: place, name: person.name, undo: () => (person.name = person.fitted) });
    }
  }

  for (const [place, number] of moves) {
    const say = (kind, details) => hints.push({ kind, tracklet: place, ...details, undo: () => moves.delete(place) });
    const besides = (person) => (person.number < 0 ? undefined : anchors(person).find((t) => t.place !== place));
    if (number === NOBODY) {
      say("nobody");
      continue;
    }
    const from = people.get(tracklets[place].person), to = people.get(number);
    const left = besides(from), joined = to && besides(to);
    if (joined) say("same", { other: joined.place });
    else if (to?.name) say("name", { name: to.name });
    // Without this, the next fit could obey by merging the two people.
    if (left && identity(left.place) !== identity(place)) say("different", { other: left.place });
  }

  for (const [question, kind] of answers) {
    hints.push({ kind, tracklet: question[0], other: question[1], undo: () => answers.delete(question) });
  }
  return [...new Map(hints.map((hint) => [JSON.stringify(cells(hint)), hint])).values()];
}

// A hint that the others contradict, if there is one. The next fit would refuse such a file.
function conflictIn(hints) {
  const parent = new Map();
  function root(node) {
    let top = node;
    while (parent.has(top)) top = parent.get(top);
    if (top !== node) parent.set(node, top);
    return top;
  }
  for (const hint of hints.filter(({ kind }) => kind === "same" || kind === "name")) {
    const a = root(hint.tracklet), b = root(hint.other ?? folded(hint.name));
    if (a !== b) parent.set(a, b);
  }
  const nameOf = new Map(hints.filter(({ kind }) => kind === "name").map((hint) => [root(hint.tracklet), folded(hint.name)]));
  return hints.find(({ kind, tracklet, other, name }) => ({
    different: () => root(tracklet) === root(other),
    name: () => nameOf.get(root(tracklet)) !== folded(name),
    nobody: () => nameOf.has(root(tracklet)),
    same: () => false,
  })[kind]());
}

const cells = (hint) => [hint.kind, tracklets[hint.tracklet].id, tracklets[hint.other]?.id ?? hint.name ?? ""];

// As in the package's other tables, text that a spreadsheet would run gets an apostrophe, which reading removes.
function csvCell(text) {
  const isFormula = /^'*(\s*[=+\-@]|[\t\r])/.test(text) && !/^-[0-9]+(\.[0-9]*)?([eE][+-]?[0-9]+)?$/.test(text);
  const inert = isFormula ? `'${text}` : text;
  return /[",;\t\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

function hintsFile() {
  const head = [["hint", "tracklet", "value"], ["version", "", String(facts.hintsVersion)], ["stamp", "", facts.stamp]];
  const rows = [...head, ...currentHints().map(cells)];
  return rows.map((row) => row.map(csvCell).join(",") + "\n").join("");
}
