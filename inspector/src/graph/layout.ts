/** Places boxes and routes arrows with dagre, which is fetched on first use. */

import { Graph, layout, type EdgeLabel, type GraphLabel, type NodeLabel } from '@dagrejs/dagre';

export type Shape = [key: string, inputs: string[], within: string | null][];

export interface Place {
  left: number;
  top: number;
  width: number;
  height: number;
}

interface Layout {
  width: number;
  height: number;
  /** Of the boxes and of the open composites. */
  places: Map<string, Place>;
  arrows: string[];
}

const BOX = { width: 216, height: 66 };

export function layOut(shape: Shape): Layout {
  const hasFrames = shape.some(([, , within]) => within !== null);
  const graph = new Graph<GraphLabel, NodeLabel, EdgeLabel>({ compound: hasFrames });
  graph.setGraph({ nodesep: 28, ranksep: hasFrames ? 48 : 34, marginx: 16, marginy: 16 });
  for (const [key, , within] of shape) {
    graph.setNode(key, { ...BOX });
    if (within !== null) {
      graph.setNode(within, { width: 0, height: 0 });
      graph.setParent(key, within);
    }
  }
  // This way round, earlier branches come out on the left.
  for (const [key, inputs] of shape.toReversed()) {
    inputs.forEach((input) => graph.setEdge(input, key, {}));
  }
  layout(graph);

  const places = new Map<string, Place>();
  for (const key of graph.nodes()) {
    const { x = 0, y = 0, width, height } = graph.node(key);
    places.set(key, { left: x - width / 2, top: y - height / 2, width, height });
  }
  const arrows = graph.edges().map((edge) => {
    const [from, to] = [graph.node(edge.v), graph.node(edge.w)];
    const bends = graph.edge(edge).points?.slice(1, -1) ?? [];
    const start = { x: from.x ?? 0, y: (from.y ?? 0) + BOX.height / 2 };
    const end = { x: to.x ?? 0, y: (to.y ?? 0) - BOX.height / 2 };
    // An arrow that passes other boxes keeps to the lane that was left for it.
    const points = [
      start,
      ...(bends.length > 1 ? bends.slice(1, -1) : []),
      { ...end, y: end.y - 7 },
    ];
    const curves = points.slice(1).map(({ x, y }, at) => {
      const before = points[at] ?? start;
      const middle = (before.y + y) / 2;
      return `C${before.x} ${middle} ${x} ${middle} ${x} ${y}`;
    });
    return `M${start.x} ${start.y}${curves.join('')}V${end.y - 1}m-3.5 -5l3.5 5l3.5 -5`;
  });
  const { width = 0, height = 0 } = graph.graph();
  return { width, height, places, arrows };
}
