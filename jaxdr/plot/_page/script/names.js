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
for (let radius = 14; radius <= 112; radius += 14) {
  for (let turn = 0; turn < 16; turn++) OFFSETS.push([radius * Math.sin(turn * Math.PI / 8), -radius * Math.cos(turn * Math.PI / 8)]);
}

const overlap = (a, b) => a.left < b.right && b.left < a.right && a.bottom < b.top && b.bottom < a.top;

// The first offset in pixels at which the lines fit. Their box is added to `taken`.
function claimPlace(lines, size, [atX, atY], sight, taken) {
  ruler.font = `${size}px ${NAME_FAMILY}`;
  const width = Math.max(...lines.map(line => ruler.measureText(line).width)) + 10, height = 1.3 * size * lines.length + 9;
  for (const [right, down] of OFFSETS) {
    const box = around(atX + right, atY + down, width, height);
    const isInFrame = box.left >= 0 && box.bottom >= 0 && box.right <= sight.width && box.top <= sight.height;
    if (!isInFrame || taken.some(other => overlap(box, other))) continue;
    taken.push(box);
    return [right, down];
  }
}

// Names may cover this share of the map. Then a cluster shows its number, until zooming makes room.
const MOST_COVERED = 0.25;

function annotationsOf(level, sight, ringed) {
  const size = sight.width < 500 ? 11 : 12, annotations = [];
  const shown = level.groups.filter(group => isInside(sight, group.middle));
  const taken = Array.from(ringed, row => around(...pixelOf(sight, row), RING_SIZE, RING_SIZE));
  const isCrowded = () => taken.reduce((sum, box) => sum + (box.right - box.left) * (box.top - box.bottom), 0) > MOST_COVERED * sight.width * sight.height;
  // A long name would hide a small cluster, so it keeps off the middle of each.
  const middles = shown.map(group => around(...pixelOf(sight, group.middle), 16, 16));
  for (const [place, group] of shown.entries()) {
    const forms = [isCrowded() && group.shortName ? null : group.name, group.shortName].filter(Boolean).map(linesOf);
    for (const lines of forms.filter(each => each.length)) {
      const obstacles = [...taken, ...middles.filter((_, other) => other !== place || lines[0].length > 3)];
      const offset = claimPlace(lines, size, pixelOf(sight, group.middle), sight, obstacles);
      if (!offset) continue;
      taken.push(obstacles.at(-1));
      annotations.push({
        x: x[group.middle], y: y[group.middle], ax: offset[0], ay: offset[1], text: lines.map(escaped).join("<br>"),
        font: {size, family: NAME_FAMILY, color: "#222"}, bgcolor: "rgba(255,255,255,0.85)", bordercolor: group.color,
        borderpad: 1, arrowhead: 0, arrowwidth: 1, arrowcolor: "#444",
      });
      break;
    }
  }
  return annotations;
}
