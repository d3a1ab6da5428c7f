// General-purpose controls: links, buttons, radio groups and popovers.

import { Check, Copy as CopyIcon, type LucideIcon } from "lucide-react";
import { type ComponentProps, type ReactNode, useId, useState } from "react";
import { navigate } from "../navigation";

/** A link within the explorer, which is followed without loading the page again. */
export function NavLink({ to, ...attributes }: { to: string } & ComponentProps<"a">): ReactNode {
  return (
    <a
      {...attributes}
      href={to}
      onClick={(event) => {
        if (event.ctrlKey || event.metaKey || event.shiftKey) return;
        event.preventDefault();
        navigate(to);
      }}
    />
  );
}

type IconButtonProps = { icon: LucideIcon; label: string } & ComponentProps<"button">;

export function IconButton({ icon: Icon, label, ...attributes }: IconButtonProps): ReactNode {
  return (
    <button type="button" className="icon" aria-label={label} title={label} {...attributes}>
      <Icon />
    </button>
  );
}

type RadioGroupProps<T extends string> = {
  label: string;
  value: T;
  /** The label of each value, in the order in which they are shown. */
  options: Record<T, string>;
  onChange: (value: T) => void;
  variant?: "choice" | "tabs";
};

/** A segmented control or a row of tabs. It is made of radio buttons, so the arrow keys work. */
export function RadioGroup<T extends string>(props: RadioGroupProps<T>): ReactNode {
  const name = useId();
  return (
    <div className={props.variant ?? "choice"} role="radiogroup" aria-label={props.label}>
      {(Object.keys(props.options) as T[]).map((value) => (
        <label key={value}>
          <input
            type="radio"
            name={name}
            checked={value === props.value}
            onChange={() => props.onChange(value)}
          />
          <span>{props.options[value]}</span>
        </label>
      ))}
    </div>
  );
}

/**
 * Returns whether the text was copied. This uses `execCommand`, because a page that is served over
 * plain HTTP has no `navigator.clipboard`.
 */
function copyToClipboard(text: string): boolean {
  const onCopy = (event: ClipboardEvent): void => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", onCopy);
  const isCopied = document.execCommand("copy");
  document.removeEventListener("copy", onCopy);
  return isCopied;
}

type CopyButtonProps = {
  /** Completes the button's label, "Copy …". */
  subject: string;
  /** The text to copy, or a function that produces it when the button is clicked. */
  text: string | (() => string);
  icon?: LucideIcon;
};

export function CopyButton({ subject, text, icon = CopyIcon }: CopyButtonProps): ReactNode {
  const [isCopied, setCopied] = useState(false);
  return (
    <IconButton
      className="icon copy"
      icon={isCopied ? Check : icon}
      label={isCopied ? "Copied" : `Copy ${subject}`}
      onClick={() => {
        setCopied(copyToClipboard(typeof text === "string" ? text : text()));
        setTimeout(() => setCopied(false), 1500);
      }}
    />
  );
}

type PopoverProps = { label: ReactNode; className?: string; children: ReactNode };

/** A button that opens a dropdown, which closes on Escape or when the focus leaves it. */
export function Popover({ label, className = "", children }: PopoverProps): ReactNode {
  const [isOpen, setOpen] = useState(false);
  return (
    <div
      className={`popover ${className}`}
      onBlur={(event) => {
        if (!event.currentTarget.contains(event.relatedTarget)) setOpen(false);
      }}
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
        <div className="dropdown" tabIndex={0}>
          {children}
        </div>
      )}
    </div>
  );
}
