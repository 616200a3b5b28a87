// The clusters' cards and the colours' legend. An entry of either selects its rows.

// With `isAdded`, the group joins or leaves the chosen ones. Otherwise it replaces them.
function choose(field, group, isAdded) {
  const before = state.chosen?.field === field ? state.chosen.groups : [];
  const others = before.filter(each => each !== group), isDropped = before.includes(group) && (isAdded || !others.length);
  const groups = [...(isAdded ? others : []), ...(isDropped ? [] : [group])];
  const rows = allRows.filter(row => groups.includes(groupOf(field, row)));
  select(rows, {chosen: {field, groups}, view: viewShowing(rows)});
}

function entryOf(field, place, count) {
  const {name, color, facts, markers = [], outcome} = field.groups[place], dot = made("i");
  dot.style.background = color;
  const heading = made("span", "heading", dot, made("bdi", "name", shortened(name, 300)));
  const size = made("span", "facts", facts ?? counted(count, "row")), entry = made("button", "group", heading);
  if (markers.length || outcome || field.ids) {
    entry.classList.add("card");
    entry.append(size, ...markers.map(text => made("span", "marker", text)), outcome ? made("span", "outcome", outcome) : "");
  } else {
    heading.append(size);
  }
  entry.value = place;
  entry.onclick = event => choose(field, place, event.shiftKey || event.ctrlKey || event.metaKey);
  return entry;
}

function listIn(section, field, heading) {
  if (!field) return section.replaceChildren();
  const counts = field.groups.map(() => 0);
  for (const code of field.codes) counts[field.groupOfCode[code]]++;
  const places = [...counts.keys()].filter(place => counts[place] || field.groups[place].facts);
  section.replaceChildren(made("h2", "", heading), ...places.map(place => entryOf(field, place, counts[place])));
  element("groups").scrollTop = 0;
}

const listLegend = remembering(listIn), listCards = remembering(listIn);
const levelTitle = level => level.name === "cluster" ? counted(level.texts.length, "cluster") : level.name;

function drawLegend({color, level, chosen}) {
  const lists = [["legend", listLegend, colorFields[color], field => field.name], ["cards", listCards, levels[level], levelTitle]];
  for (const [id, list, field, titleOf] of lists) {
    list(element(id), field, field && titleOf(field));
    for (const entry of element(id).querySelectorAll("button")) {
      entry.setAttribute("aria-pressed", chosen?.field === field && chosen.groups.includes(+entry.value));
    }
  }
  // The cards' colours would mislead while the map has others.
  for (const dot of element("cards").querySelectorAll("i")) dot.hidden = color !== "level";
}
