// An entry in one of the story's lists, as a control that leads to the entry's node.

import { Crosshair } from "lucide-react";
import type { ReactNode } from "react";
import type { TraceState } from "../trace/state";
import { select, viewUrl } from "../trace/view";
import { NavLink } from "../ui/Controls";

type Props = {
  trace: TraceState;
  /** The id of the entry's node, if it is known. */
  id?: string;
  /** What to trace if the node is not shown. The default is the node itself. */
  target?: string;
  children: ReactNode;
};

/** Selects the node, as a sentence does. If the node is not shown, it links to a new trace. */
export function NodeEntry({ trace, id, target = `id:${id}`, children }: Props): ReactNode {
  return id && trace.shown.nodes.has(id) ? (
    <button className="entry" aria-current={id === trace.view.select} onClick={() => select(id)}>
      {children}
    </button>
  ) : (
    <NavLink
      className="entry"
      to={viewUrl({ target })}
      title="Not in the graph. Opens its own trace."
    >
      <Crosshair /> {children}
    </NavLink>
  );
}
