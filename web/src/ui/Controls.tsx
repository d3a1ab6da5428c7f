import { Check, Copy as CopyIcon, type LucideIcon } from "lucide-react";
import { type ComponentProps, type ReactNode, useId, useState } from "react";
import { go } from "../address";

export function Link({ to, ...rest }: { to: string } & ComponentProps<"a">): ReactNode {
  return (
    <a
      {...rest}
      href={to}
      onClick={(event) => {
        if (event.ctrlKey || event.metaKey || event.shiftKey) return;
        event.preventDefault();
        go(to);
      }}
    />
  );
}

type IconProps = { icon: LucideIcon; label: string } & ComponentProps<"button">;

export function IconButton({ icon: Icon, label, ...rest }: IconProps): ReactNode {
  return (
    <button type="button" className="icon" aria-label={label} title={label} {...rest}>
      <Icon />
    </button>
  );
}

type ChoiceProps<T extends string> = {
  label: string;
  value: T;
  of: Record<T, string>;
  set: (value: T) => void;
  look?: "choice" | "tabs";
};

/** Radio buttons underneath, which gives them the arrow keys. */
export function Choice<T extends string>(props: ChoiceProps<T>): ReactNode {
  const name = useId();
  return (
    <div className={props.look ?? "choice"} role="radiogroup" aria-label={props.label}>
      {(Object.keys(props.of) as T[]).map((value) => (
        <label key={value}>
          <input
            type="radio"
            name={name}
            checked={value === props.value}
            onChange={() => props.set(value)}
          />
          <span>{props.of[value]}</span>
        </label>
      ))}
    </div>
  );
}

/** A page on plain HTTP has no `navigator.clipboard`. */
function copy(text: string): boolean {
  const fill = (event: ClipboardEvent): void => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const isDone = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  return isDone;
}

type CopyProps = { what: string; text: string | (() => string); icon?: LucideIcon };

export function Copy({ what, text, icon = CopyIcon }: CopyProps): ReactNode {
  const [isDone, setDone] = useState(false);
  return (
    <IconButton
      className="icon copy"
      icon={isDone ? Check : icon}
      label={isDone ? "Copied" : `Copy ${what}`}
      onClick={() => {
        setDone(copy(typeof text === "string" ? text : text()));
        setTimeout(() => setDone(false), 1500);
      }}
    />
  );
}

type PopoverProps = { label: ReactNode; className?: string; children: ReactNode };

/** It closes on Escape, and when the focus leaves it. */
export function Popover({ label, className = "", children }: PopoverProps): ReactNode {
  const [isOpen, setOpen] = useState(false);
  return (
    <div
      className={`popover ${className}`}
      onBlur={(event) => event.currentTarget.contains(event.relatedTarget) || setOpen(false)}
      onKeyDown={(event) => {
        if (event.key !== "Escape") return;
        setOpen(false);
        event.currentTarget.querySelector("button")?.focus();
      }}
    >
      <button type="button" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
        {label}
      </button>
      {isOpen && (
        <div className="sheet" tabIndex={0}>
          {children}
        </div>
      )}
    </div>
  );
}
