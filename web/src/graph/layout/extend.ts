// Adds nodes to an existing layout without moving those that are already placed.

import { addToGroup } from "../../collections";
import type { Graph } from "../../trace/graph";
import {
  type Box,
  type Layout,
  NODE_SPACING,
  nodeSize,
  overlaps,
  type Point,
  ROW_HEIGHT,
} from "./geometry";

/** The horizontal distance between two candidate positions. */
const SIDESTEP = 30;
/** Going this many steps sideways counts as far as going one row up or down. */
const SIDESTEPS_PER_ROW = 12;
const GRID_CELL_SIZE = 400;

/** Yields positions above a point (`sign` -1) or below it (1), nearest first and without end. */
function* candidatePositions({ x, y }: Point, sign: number): Generator<Point, never> {
  for (let distance = 0; ; distance++) {
    for (let row = 0; row * SIDESTEPS_PER_ROW <= distance; row++) {
      const offset = SIDESTEP * (distance - row * SIDESTEPS_PER_ROW);
      for (const dx of [offset, -offset]) yield { x: x + dx, y: y + sign * (row + 1) * ROW_HEIGHT };
    }
  }
}

/** A spatial hash of the boxes that are placed, for fast collision tests. */
class OccupancyGrid {
  private cells = new Map<string, Box[]>();

  /** Returns the keys of the cells that a box touches, with the spacing around it. */
  private cellKeys({ x, y, width, height }: Box): string[] {
    const cellIndexes = (centre: number, size: number): number[] =>
      [-1, 0, 1].map((side) =>
        Math.floor((centre + (side * (size + NODE_SPACING)) / 2) / GRID_CELL_SIZE),
      );
    const columns = cellIndexes(x, width);
    const rows = cellIndexes(y, height);
    return [...new Set(columns.flatMap((column) => rows.map((row) => `${column} ${row}`)))];
  }

  add(box: Box): void {
    for (const key of this.cellKeys(box)) addToGroup(this.cells, key, box);
  }

  isFree(box: Box): boolean {
    const collides = (other: Box): boolean => overlaps(box, other, NODE_SPACING);
    return !this.cellKeys(box).some((key) => this.cells.get(key)?.some(collides));
  }
}

/**
 * Places each node that has no box yet near a neighbour that has one: above the neighbour if the
 * node is its cause, and otherwise below. The search is breadth-first from the placed nodes.
 */
export function extendLayout(layout: Layout, { nodes, links }: Graph): Layout {
  const boxes = new Map(layout.boxes);
  const grid = new OccupancyGrid();
  const neighbours = new Map<string, { id: string; isCause: boolean }[]>();
  for (const { cause, effect } of links.values()) {
    addToGroup(neighbours, cause, { id: effect, isCause: false });
    addToGroup(neighbours, effect, { id: cause, isCause: true });
  }
  boxes.forEach((box) => grid.add(box));
  const place = (id: string, candidates: Generator<Point, never>): void => {
    const size = nodeSize(nodes.get(id)!);
    let box: Box;
    do box = { ...size, ...candidates.next().value };
    while (!grid.isFree(box));
    grid.add(box);
    boxes.set(id, box);
  };

  const queue = [...boxes.keys()];
  const remainingIds = nodes.keys();
  for (let next = 0; ; next++) {
    // When the queue runs out, a node that has no placed neighbour starts again at the origin.
    while (next === queue.length) {
      const { value: id, done } = remainingIds.next();
      if (done) return { boxes, routes: layout.routes };
      if (boxes.has(id)) continue;
      place(id, candidatePositions({ x: 0, y: 0 }, -1));
      queue.push(id);
    }
    const anchor = boxes.get(queue[next]!)!;
    const above = candidatePositions(anchor, -1);
    const below = candidatePositions(anchor, 1);
    for (const { id, isCause } of neighbours.get(queue[next]!) ?? []) {
      if (boxes.has(id)) continue;
      place(id, isCause ? above : below);
      queue.push(id);
    }
  }
}
