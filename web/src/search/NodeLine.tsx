import type { ReactNode } from "react";
import type { Node } from "../api/types";
import { Glyph } from "../graph/NodeShape";
import { Time } from "../time/Time";
import { captionOf } from "../trace/names";

export function NodeLine({ node }: { node: Node }): ReactNode {
  const command = node.kind === "process" && captionOf(node).join(" ");
  const about = [
    node.pid != null && `pid ${node.pid}`,
    node.user,
    node.deleted && "deleted",
    node.host,
  ];
  return (
    <>
      <Glyph kind={node.kind} />
      <span className="recorded clamped grow">{command || (node.path ?? node.label)}</span>
      <span className="muted brief">
        {[...about, node.container?.slice(0, 12)].filter(Boolean).join(" · ")}
      </span>
      <span className="muted when">{node.start && <Time of={node.start} />}</span>
    </>
  );
}
