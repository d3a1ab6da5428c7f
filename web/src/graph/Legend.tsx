import { Keyboard } from "lucide-react";
import type { ReactNode } from "react";
import type { Kind } from "../api/types";
import { KINDS } from "../trace/names";
import type { Graph } from "../trace/scene";
import { Popover } from "../ui/Controls";
import { KEYS } from "./keys";
import { Glyph } from "./NodeShape";

export function Legend({ graph, children }: { graph: Graph; children: ReactNode }): ReactNode {
  const kinds = new Set([...graph.nodes.values()].map((node) => node.kind));
  return (
    <div className="legend">
      <ul aria-label="Legend">
        {(Object.keys(KINDS) as Kind[])
          .filter((kind) => kinds.has(kind))
          .map((kind) => (
            <li key={kind}>
              <span aria-hidden>
                <Glyph kind={kind} />
              </span>
              {KINDS[kind]}
            </li>
          ))}
        <li>+N: folded neighbours</li>
        <li>dashed: deleted file, doubtful flow</li>
      </ul>
      <Popover className="up end quiet" label={<Keyboard aria-label="Keys" />}>
        <strong>While the graph has the focus</strong>
        <dl className="fields">
          {KEYS.map(([keys, meaning]) => (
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
