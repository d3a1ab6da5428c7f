// The state that all components of the trace page share, and get as their `trace` prop.

import { useMemo, useState } from "react";
import { pluralize } from "../text";
import { type Graph, withinTimeRange, withoutNodes } from "./graph";
import type { ReplayResult } from "./replay";
import { addStep, select, type View } from "./view";

/** The replayed graph, the filtered versions of it, and the handlers for clicks on it. */
export interface TraceState extends ReplayResult {
  view: View;
  /** The merged graph without the nodes that the user has hidden. */
  unhidden: Graph;
  /** The part of `unhidden` that lies in the time range chosen on the timeline. */
  shown: Graph;
  /** The id of the node from which the user wants a path, until they choose its other end. */
  pathStart?: string;
  /** Sets or clears `pathStart`. */
  startPath: (id?: string) => void;
  /** Selects a node or link and opens its details. A node also completes a started path. */
  choose: (key: string) => void;
}

/** Returns the page's state, or `undefined` until the view has been replayed. */
export function useTraceState(view: View, result?: ReplayResult): TraceState | undefined {
  const [startId, startPath] = useState<string>();
  const graphs = useMemo(() => {
    if (!result) return undefined;
    const { merged, hidden, pinned } = result;
    const unhidden = withoutNodes(merged, hidden);
    return {
      unhidden,
      shown: withinTimeRange(
        unhidden,
        new Set([...merged.roots, ...pinned]),
        view.from,
        view.until,
      ),
    };
  }, [result, view.from, view.until]);
  if (!result || !graphs) return undefined;

  const { merged, path, addedIds } = result;
  const pathStart = merged.nodes.get(startId ?? "")?.id;
  const choose = (key: string): void => {
    startPath(undefined);
    if (pathStart && pathStart !== key && merged.nodes.has(key)) {
      addStep({ kind: "path", node: pathStart, other: key });
    }
    select(key, "details");
  };
  const foundIds = path ? [...path.nodes.keys()] : addedIds;
  const unseenCount = foundIds.filter((id) => !graphs.shown.nodes.has(id)).length;
  const messages = result.statusMessage ? [result.statusMessage] : [];
  if (unseenCount > 0) {
    const subject = pluralize(unseenCount, "node that was found is", "nodes that were found are");
    messages.push(`${subject} hidden, or outside the chosen time.`);
  }
  const statusMessage = messages.join(" ");
  return { ...result, ...graphs, view, statusMessage, pathStart, startPath, choose };
}
