// The one state. Events only call `update`, and everything on the page is drawn from the result.

const NO_SELECTION = {
  selected: new Uint32Array(0), // rising positions
  query: "", // the text in the search box
  chosen: null, // the {field, groups} of the legend that made the selection
};

let state = {
  level: data.firstLevel,
  color: levels.length ? "level" : "", // or a position in colorFields
  tool: "pan",
  showsNames: true,
  view: null, // the {left, right, bottom, top} to keep in sight; null for the whole map
  ...NO_SELECTION,
};

const drawers = [];

function update(change) {
  state = {...state, ...change};
  for (const draw of drawers) draw(state);
}

// A function that runs again only when one of its arguments is another.
function remembering(work) {
  let last, result;
  return (...given) => {
    if (!last || given.some((each, place) => each !== last[place])) result = work(...given);
    last = given;
    return result;
  };
}

const colorField = ({color, level}) => color === "level" ? levels[level] : colorFields[color];

// A new selection replaces the old one, together with the search or legend entry that made it.
const select = (selected, change) => update({...NO_SELECTION, selected, ...change});

const inTableOrder = remembering(rows => rows.slice().sort((a, b) => rowNumbers[a] - rowNumbers[b]));
