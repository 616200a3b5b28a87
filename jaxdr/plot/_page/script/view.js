// The part of the map that is in sight, and its geometry.

const frame = element("frame");

function boundsOf(rows) {
  const box = {left: Infinity, right: -Infinity, bottom: Infinity, top: -Infinity};
  for (const row of rows) {
    box.left = Math.min(box.left, x[row]);
    box.right = Math.max(box.right, x[row]);
    box.bottom = Math.min(box.bottom, y[row]);
    box.top = Math.max(box.top, y[row]);
  }
  return box;
}

const around = (midX, midY, width, height) =>
  ({left: midX - width / 2, right: midX + width / 2, bottom: midY - height / 2, top: midY + height / 2});

// The box with a margin, and at least this wide and high.
const padded = ({left, right, bottom, top}, width, height) => around(
  (left + right) / 2, (bottom + top) / 2, Math.max(1.12 * (right - left), width), Math.max(1.12 * (top - bottom), height));

const WHOLE_MAP = padded(boundsOf(allRows), 0.1, 0.1);

// The view, widened to fill the frame with one unit for both axes.
const fitted = remembering((view, width, height) => {
  const {left, right, bottom, top} = view ?? WHOLE_MAP;
  const unit = Math.max((right - left) / width, (top - bottom) / height, 1e-10);
  return {...around((left + right) / 2, (bottom + top) / 2, unit * width, unit * height), unit, width, height};
});

const sightOf = ({view}) => fitted(view, Math.max(frame.clientWidth, 10), Math.max(frame.clientHeight, 10));
const isInside = (box, row) => x[row] >= box.left && x[row] <= box.right && y[row] >= box.bottom && y[row] <= box.top;
const pixelOf = (sight, row) => [(x[row] - sight.left) / sight.unit, (sight.top - y[row]) / sight.unit];

// Steps are shares of the frame.
function moved(sight, {across = 0, up = 0, zoom = 1}) {
  const width = sight.right - sight.left, height = sight.top - sight.bottom;
  return around(sight.left + (0.5 + across) * width, sight.bottom + (0.5 + up) * height, width / zoom, height / zoom);
}

// The view stays if it shows these rows. Otherwise it moves to them, and widens if it must.
function viewShowing(rows) {
  const sight = sightOf(state), inner = moved(sight, {zoom: 1.05});
  if (rows.every(row => isInside(inner, row))) return state.view;
  return padded(boundsOf(rows), sight.right - sight.left, sight.top - sight.bottom);
}

// A row is inside if a ray from it crosses the outline an odd number of times.
function isInOutline({x: xs, y: ys}, row) {
  let crossings = 0;
  for (let from = xs.length - 1, to = 0; to < xs.length; from = to++) {
    const along = (y[row] - ys[from]) / (ys[to] - ys[from]);
    if (ys[from] > y[row] !== ys[to] > y[row] && x[row] < xs[from] + along * (xs[to] - xs[from])) crossings++;
  }
  return crossings % 2 === 1;
}

const boxOf = ({x: xs, y: ys}) => ({left: Math.min(...xs), right: Math.max(...xs), bottom: Math.min(...ys), top: Math.max(...ys)});
