// A node's icon and name, as a control that leads to the node.

import type { ReactNode } from "react";
import type { Node } from "../api/types";
import { Glyph } from "../graph/NodeShape";
import { nameOf } from "../trace/labels";
import type { TraceState } from "../trace/state";
import { storyUrl } from "../trace/view";
import { NavLink } from "../ui/Controls";

/** Selects the node or, if it is not in this trace, links to the node's own story. */
export function NodeButton({ trace, node }: { trace: TraceState; node?: Node }): ReactNode {
  if (!node) return null;
  const content = (
    <>
      <Glyph kind={node.kind} />
      <span className="recorded">{nameOf(node)}</span>
    </>
  );
  return trace.merged.nodes.has(node.id) ? (
    <button className="node" onClick={() => trace.choose(node.id)}>
      {content}
    </button>
  ) : (
    <NavLink className="node" to={storyUrl(node.id)}>
      {content}
    </NavLink>
  );
}
