import {
  CircleCheck,
  EyeOff,
  Info,
  type LucideIcon,
  Scissors,
  ShieldAlert,
  ShieldCheck,
  ShieldOff,
  TriangleAlert,
  X,
} from "lucide-react";
import type { ReactNode } from "react";
import type { HostSeal } from "../api/types";
import { count, sentence } from "../text";
import { zone } from "../preferences";
import { formatTime } from "../time/format";
import { Popover } from "../ui/Controls";
import { Paged } from "../ui/Paged";
import { USUAL_MAX_NODES } from "./question";
import type { Stage } from "./stage";
import { blindSpotText, cutText, gapText, sealText, tally } from "./unknown";
import { askAgain, take } from "./view";

type Props = {
  icon: LucideIcon;
  label: string;
  lead: string;
  items: string[];
  isWarning?: boolean;
  children?: ReactNode;
};

function Caveat({ icon: Icon, label, lead, items, isWarning, children }: Props): ReactNode {
  if (items.length === 0) return null;
  const head = (
    <>
      <Icon /> {label}
    </>
  );
  return (
    <Popover className={isWarning ? "chip warning" : "chip"} label={head}>
      <strong>{lead}</strong>
      <Paged items={items} size={20}>
        {(some) => (
          <ul>
            {some.map((item, at) => (
              <li key={at}>{item}</li>
            ))}
          </ul>
        )}
      </Paged>
      {children}
    </Popover>
  );
}

export function Gaps({ texts }: { texts: string[] }): ReactNode {
  if (texts.length === 0) {
    return (
      <span className="chip calm">
        <CircleCheck /> No gaps
      </span>
    );
  }
  const lead = "Data that should be there may be missing";
  const label = count(texts.length, "gap");
  return <Caveat icon={TriangleAlert} label={label} lead={lead} items={texts} isWarning />;
}

export function BlindSpots({ texts }: { texts: string[] }): ReactNode {
  const label = count(texts.length, "blind spot");
  return <Caveat icon={EyeOff} label={label} lead="What the recordings never saw" items={texts} />;
}

export function Seals({ seals }: { seals: HostSeal[] }): ReactNode {
  const times = zone.use();
  const has = (state: HostSeal["state"]): boolean =>
    seals.some((seal) => seal.state === state || seal.imports?.state === state);
  const [icon, label] = has("failed")
    ? [ShieldAlert, "Seal failed"]
    : has("unsealed")
      ? [ShieldOff, seals.some((seal) => seal.verified_sessions > 0) ? "Partly sealed" : "Unsealed"]
      : has("unchecked")
        ? [ShieldOff, "Seal unchecked"]
        : [ShieldCheck, "Seal verified"];
  const lead = "Whether the records are as the kernel wrote them";
  return (
    <Caveat
      icon={icon}
      label={label}
      lead={lead}
      items={seals.map((seal) => sealText(seal, times))}
      isWarning={has("failed")}
    />
  );
}

/** The strip above the graph. */
export function Caveats({ stage }: { stage: Stage }): ReactNode {
  const { scene, view, hidden } = stage;
  const times = zone.use();
  const most = 4 * (Number(view["max-nodes"]) || USUAL_MAX_NODES);
  const given = new URLSearchParams(location.search);
  return (
    <div className="caveats">
      <Caveat
        icon={Scissors}
        label="Cut short"
        lead="This is not the whole trace"
        items={scene.cuts.map(cutText)}
        isWarning
      >
        <p>Expand the nodes that are marked “more”, or narrow the time and trace again.</p>
        {scene.cuts.some((cut) => cut.limit === "max-nodes") && (
          <button onClick={() => askAgain({ "max-nodes": String(most) })}>
            Trace up to {count(most, "node")}
          </button>
        )}
      </Caveat>
      <Gaps texts={scene.gaps.map((gap) => gapText(gap, times))} />
      <BlindSpots texts={scene.blindSpots.map(blindSpotText)} />
      <Seals seals={scene.seals} />
      <Caveat
        icon={Info}
        label={count(scene.notes.length, "note")}
        lead="About this trace"
        items={scene.notes.map((note) => `${sentence(note)}.`)}
      />
      {(["since", "at"] as const).map(
        (bound) =>
          given.get(bound) &&
          stage.questions.some(({ query }) => bound in query) && (
            <button key={bound} className="chip" onClick={() => askAgain({ [bound]: undefined })}>
              {bound === "at" ? "As of" : "Since"} {formatTime(view[bound]!, times, "clock")}
              <X aria-label="remove" />
            </button>
          ),
      )}
      <span className="grow" />
      <span className="muted">{tally(stage).join(" · ")}</span>
      {hidden.size > 0 && (
        <button className="chip" onClick={() => take({ kind: "unhide" })}>
          Show hidden
        </button>
      )}
    </div>
  );
}
