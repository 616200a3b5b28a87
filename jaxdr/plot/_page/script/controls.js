// The menus, the buttons and the keys.

const tools = document.querySelectorAll("[data-tool]"), ZOOM = 1.5, STEP = 0.15, TYPING_PAUSE = 250;

const move = step => update({view: moved(sightOf(state), step)});
const reset = () => update({view: null, ...NO_SELECTION});

const KEYS = {
  ArrowLeft: () => move({across: -STEP}), ArrowRight: () => move({across: STEP}),
  ArrowUp: () => move({up: STEP}), ArrowDown: () => move({up: -STEP}),
  "+": () => move({zoom: ZOOM}), "=": () => move({zoom: ZOOM}), "-": () => move({zoom: 1 / ZOOM}),
  0: reset, Home: reset, Escape: () => update(NO_SELECTION),
};

function fillControls() {
  element("summary").textContent = data.summary;
  element("color").add(levels.length ? new Option(levels[0].name, "level") : new Option("nothing", ""));
  colorFields.forEach((field, place) => element("color").add(new Option(shortened(field.name, 120), place)));
  levels.forEach((level, place) => element("level").add(new Option(levelTitle(level), place)));
  element("level-choice").hidden = levels.length < 2;
  element("names").hidden = !levels.length;
}

function drawControls({color, level, query, tool, showsNames}) {
  element("color").value = color;
  element("level").value = level;
  if (element("search").value !== query) element("search").value = query; // or the caret would jump
  element("names").setAttribute("aria-pressed", showsNames);
  for (const button of tools) button.setAttribute("aria-pressed", button.dataset.tool === tool);
}

function listenToControls() {
  let pause;
  element("search").oninput = ({target: {value: query}}) => {
    clearTimeout(pause);
    state.query = query; // nothing is drawn for each letter, but no other change may wipe it out
    pause = setTimeout(() => state.query === query && search(query), TYPING_PAUSE);
  };
  element("search").onkeydown = event => {
    if (event.key !== "Enter") return;
    clearTimeout(pause);
    search(state.query);
  };
  element("color").onchange = event => update({color: event.target.value});
  element("level").onchange = event => {
    const level = +event.target.value; // a search also reads the clusters' names
    update({level, selected: state.query ? rowsMatching(state.query, level) : state.selected});
  };
  for (const button of tools) button.onclick = () => update({tool: button.dataset.tool});
  element("zoom-in").onclick = KEYS["+"];
  element("zoom-out").onclick = KEYS["-"];
  element("reset").onclick = reset;
  element("names").onclick = () => update({showsNames: !state.showsNames});
  element("picture").onclick = () => Plotly.downloadImage(map, {filename: "map", scale: 2});
  element("clear").onclick = KEYS.Escape;
  element("copy").onclick = copySelection;
  element("save").onclick = saveSelection;
  frame.onkeydown = event => {
    if (!KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    KEYS[event.key]();
  };
}
