// The points, which plotly draws.

const map = element("map"), RING_SIZE = 22, MOST_RINGED = 200;
const hasWebGL = Boolean(document.createElement("canvas").getContext("webgl"));
const mostDrawn = hasWebGL ? data.mostDrawn : 5000;

// As many of the rows as are drawn. They are shuffled, so the first in sight are a fair sample.
function sampleOf(rows, sight) {
  const inSight = sight ? rows.filter(row => isInside(sight, row)) : rows;
  return {rows: inSight.subarray(0, mostDrawn), total: inSight.length};
}

const sampleOfAll = remembering(sampleOf), sampleOfSelected = remembering(sampleOf);

function drawnRows(state) {
  const sightFor = rows => rows.length > mostDrawn ? sightOf(state) : null;
  return {
    all: sampleOfAll(allRows, sightFor(allRows)),
    selected: sampleOfSelected(state.selected, sightFor(state.selected)),
  };
}

const paled = color => "#" + color.slice(1).replace(/../g, part => Math.round(204 + 0.2 * parseInt(part, 16)).toString(16));

// The grey of missing values would look as pale as the rows that are not selected.
const TINTS = {plain: color => color, pale: paled, selected: color => color === "#cccccc" ? "#888888" : color};

// All colours share one trace, since a later trace would hide an earlier one. Only grey goes below.
function pointsOf(rows, field, tint) {
  const colors = (field?.groups.map(group => group.color) ?? [data.plainColor]).map(tint);
  const group = row => field ? groupOf(field, row) : 0, isGrey = row => group(row) === colors.length - 1;
  const order = [...rows.filter(isGrey), ...rows.filter(row => !isGrey(row))];
  return {
    x: Float32Array.from(order, row => x[row]), y: Float32Array.from(order, row => y[row]),
    color: order.map(row => colors[group(row)]),
  };
}

const pointsOfAll = remembering(pointsOf), pointsOfSelected = remembering(pointsOf);
const sizeFor = count => Math.max(2.5, Math.min(9, 350 / Math.sqrt(count)));

const traceOf = ({x, y, color}, marker) => ({
  type: hasWebGL ? "scattergl" : "scatter", mode: "markers", x, y, marker: {color, ...marker},
  selectedpoints: null, unselected: {marker: {opacity: marker.opacity}},
});

function figureOf(state) {
  const {all, selected} = drawnRows(state), sight = sightOf(state), field = colorField(state);
  const size = sizeFor(all.rows.length), marked = pointsOfSelected(selected.rows, field, TINTS.selected);
  const ringed = selected.rows.length <= MOST_RINGED ? selected.rows : [];
  const traces = [
    traceOf(pointsOfAll(all.rows, field, state.selected.length ? TINTS.pale : TINTS.plain), {size, opacity: 0.85}),
    traceOf(marked, ringed.length ? {size: 9, opacity: 1, line: {color: "#222", width: 1}} : {size: size + 1, opacity: 1}),
  ];
  if (ringed.length && state.query) {
    traces.push(traceOf({...marked, color: "rgba(0,0,0,0)"}, {size: RING_SIZE, opacity: 1, line: {color: "#111", width: 2}}));
  }
  const layout = {
    width: sight.width, height: sight.height, margin: {l: 0, r: 0, t: 0, b: 0},
    xaxis: {visible: false, range: [sight.left, sight.right]}, yaxis: {visible: false, range: [sight.bottom, sight.top]},
    dragmode: state.tool, hovermode: false, showlegend: false,
    datarevision: state.tool, // plotly gets ready to select only in a full redraw
    selections: [], // an outline of plotly's own would be a second selection
    ...namesOf(levels.length && state.showsNames ? levels[state.level].groups : [], sight, state.query ? ringed : [], state.color === "level"),
  };
  const config = {scrollZoom: true, displayModeBar: false, doubleClick: false, showTips: false, typesetMath: false};
  return {data: traces, layout, config};
}

function drawSampleNote(state) {
  const {rows, total} = drawnRows(state).all, notes = [];
  if (allRows.length < data.nRows) {
    notes.push(`This page holds a sample of ${counted(allRows.length, "row")} out of ${data.nRows.toLocaleString("en")}. A search or a selection finds only those.`);
  }
  if (allRows.length > mostDrawn) { // in one line that always shows, so that the map keeps its size
    notes.push(`Drawn: ${rows.length < total ? `a sample of ${rows.length.toLocaleString("en")} of the` : "all"} ${counted(total, "row")} in sight.`);
  }
  element("sample").textContent = notes.join(" ");
}

// Changes that come while plotly draws are drawn together afterwards.
let lastDrawing = Promise.resolve();

function drawMap(wanted) {
  frame.setAttribute("aria-busy", true);
  lastDrawing = lastDrawing.then(() => new Promise(setTimeout)).then(async () => {
    if (wanted !== state) return;
    drawSampleNote(state);
    await Plotly.react(map, figureOf(state));
    if (wanted === state) frame.setAttribute("aria-busy", false);
  }).catch(reportError);
}

// plotly reports only the rows that it has drawn, so the outline is applied to all rows here.
function selectOutlined(event) {
  const outline = event?.lassoPoints, corners = outline ?? event?.range;
  if (!corners) return;
  const box = boxOf(corners);
  select(allRows.filter(row => isInside(box, row) && (!outline || isInOutline(outline, row))));
}

function listenToMap() {
  map.on("plotly_selected", selectOutlined);
  map.on("plotly_relayout", change => {
    const {xaxis, yaxis} = map.layout;
    if (Object.keys(change).some(key => key.includes("range"))) update({view: boxOf({x: xaxis.range, y: yaxis.range})});
  });
}
