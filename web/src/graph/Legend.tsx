// The bar below the graph. It explains the shapes that are shown, lists the keyboard shortcuts, and
// holds the zoom buttons, which are its children.

import { Keyboard } from "lucide-react";
import type { ReactNode } from "react";
import type { Kind } from "../api/types";
import type { Graph } from "../trace/graph";
import { KIND_LABELS } from "../trace/labels";
import { Popover } from "../ui/Controls";
import { Glyph } from "./NodeShape";
import { SHORTCUTS } from "./shortcuts";

export function Legend({ graph, children }: { graph: Graph; children: ReactNode }): ReactNode {
  const kinds = new Set([...graph.nodes.values()].map((node) => node.kind));
  return (
    <div className="legend">
      <ul aria-label="Legend">
        {(Object.keys(KIND_LABELS) as Kind[])
          .filter((kind) => kinds.has(kind))
          .map((kind) => (
            <li key={kind}>
              <span aria-hidden>
                <Glyph kind={kind} />
              </span>
              {KIND_LABELS[kind]}
            </li>
          ))}
        <li>+N: folded neighbours</li>
        <li>dashed: deleted file, doubtful flow</li>
      </ul>
      <Popover className="up end quiet" label={<Keyboard aria-label="Keys" />}>
        <strong>While the graph has the focus</strong>
        <dl className="fields">
          {SHORTCUTS.map(({ keys, meaning }) => (
            <div key={keys}>
              <dt>{keys}</dt>
              <dd>{meaning}</dd>
            </div>
          ))}
        </dl>
        <p className="muted">
          Drag or scroll to pan, and with Ctrl to zoom. Drag a node to pin it.
        </p>
      </Popover>
      {children}
    </div>
  );
}
