// The clusters' names, as plotly's annotations, each at the nearest free place to its cluster.

const NAME_FAMILY = "system-ui, sans-serif", NAME_LETTERS = 24, NAME_LINES = 3;
const ruler = document.createElement("canvas").getContext("2d");

// plotly reads tags in an annotation, but shows entities as text.
const escaped = text => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function linesOf(name) {
  const pieces = name.replace(/\s+/g, " ").match(new RegExp(`\\S.{0,${NAME_LETTERS - 1}}(?= |$)|\\S{1,${NAME_LETTERS}}`, "gu")) ?? [];
  const lines = pieces.slice(0, NAME_LINES);
  if (pieces.length > NAME_LINES) lines[NAME_LINES - 1] += "…";
  return lines;
}

const OFFSETS = [[0, 0]];
for (let radius = 14; radius <= 210; radius += 14) {
  for (let turn = 0; turn < 16; turn++) OFFSETS.push([radius * Math.sin(turn * Math.PI / 8), -radius * Math.cos(turn * Math.PI / 8)]);
}

const overlap = (a, b) => a.left < b.right && b.left < a.right && a.bottom < b.top && b.bottom < a.top;

// The nearest box of pixels in which the lines fit, if there is one.
function freeBox(lines, size, [atX, atY], sight, taken) {
  ruler.font = `${size}px ${NAME_FAMILY}`;
  const width = Math.max(...lines.map(line => ruler.measureText(line).width)) + 10, height = 1.3 * size * lines.length + 9;
  for (const [right, down] of OFFSETS) {
    if (Math.hypot(right, down) > 0.3 * Math.min(sight.width, sight.height)) return;
    const box = around(atX + right, atY + down, width, height);
    const isInFrame = box.left >= 0 && box.bottom >= 0 && box.right <= sight.width && box.top <= sight.height;
    if (isInFrame && !taken.some(other => overlap(box, other))) return box;
  }
}

// Names may cover this share of the map. Then a cluster shows its number, until zooming makes room.
const MOST_COVERED = 0.28;
const areaOf = boxes => boxes.reduce((sum, box) => sum + (box.right - box.left) * (box.top - box.bottom), 0);
const clamped = (value, low, high) => Math.max(low, Math.min(high, value));

function namesOf(groups, sight, ringed, isColored) {
  const size = sight.width < 500 ? 11 : 12, annotations = [], shapes = [];
  const shown = groups.filter(group => isInside(sight, group.middle));
  const taken = Array.from(ringed, row => around(...pixelOf(sight, row), RING_SIZE, RING_SIZE));
  // A long name would hide a small cluster, so it keeps off the middle of each.
  const middles = shown.map(group => around(...pixelOf(sight, group.middle), 18, 18));
  for (const [place, {name, shortName, middle, color}] of shown.entries()) {
    const isCrowded = areaOf(taken) > MOST_COVERED * sight.width * sight.height, [atX, atY] = pixelOf(sight, middle);
    for (const lines of [isCrowded ? "" : name, shortName ?? ""].map(linesOf).filter(each => each.length)) {
      const obstacles = [...taken, ...middles.filter((_, other) => other !== place || lines[0].length > 3)];
      const box = freeBox(lines, size, [atX, atY], sight, obstacles);
      if (!box) continue;
      taken.push(box);
      annotations.push({
        x: x[middle], y: y[middle], xshift: (box.left + box.right) / 2 - atX, yshift: atY - (box.bottom + box.top) / 2,
        text: lines.map(escaped).join("<br>"), font: {size, family: NAME_FAMILY, color: "#222"},
        bgcolor: "rgba(255,255,255,0.9)", bordercolor: isColored ? color : "#888", borderpad: 1, showarrow: false,
      });
      shapes.push({ // not the annotation's own arrow, which would cross the names before it
        type: "line", xsizemode: "pixel", ysizemode: "pixel", xanchor: x[middle], yanchor: y[middle], line: {width: 1, color: "#444"},
        x0: 0, y0: 0, x1: clamped(atX, box.left + 4, box.right - 4) - atX, y1: atY - clamped(atY, box.bottom + 4, box.top - 4),
      });
      break;
    }
  }
  return {annotations, shapes};
}
