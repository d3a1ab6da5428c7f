import type { ReactNode } from "react";
import type { Node } from "../api/types";
import { Glyph } from "../graph/NodeShape";
import { nameOf } from "../trace/names";
import type { Stage } from "../trace/stage";
import { storyOf } from "../trace/view";
import { Link } from "../ui/Controls";

/** Selects the node, or leads to its own story if this trace lacks it. */
export function NodeButton({ stage, node }: { stage: Stage; node?: Node }): ReactNode {
  if (!node) return null;
  const name = (
    <>
      <Glyph kind={node.kind} />
      <span className="recorded">{nameOf(node)}</span>
    </>
  );
  return stage.scene.nodes.has(node.id) ? (
    <button className="node" onClick={() => stage.choose(node.id)}>
      {name}
    </button>
  ) : (
    <Link className="node" to={storyOf(node.id)}>
      {name}
    </Link>
  );
}
