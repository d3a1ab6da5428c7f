import { useQuery } from "@tanstack/react-query";
import { Search } from "lucide-react";
import { type KeyboardEvent, type ReactNode, useEffect, useRef, useState } from "react";
import { address, go } from "../address";
import { api, body } from "../api/client";
import type { Node } from "../api/types";
import { grouped } from "../groups";
import { captionOf } from "../trace/names";
import { storyOf } from "../trace/view";
import { isTyping } from "../ui/focus";
import { NodeLine } from "./NodeLine";

const SUGGESTIONS = 8;
const CANDIDATES = 200;
const PAUSE_MS = 200;

/** Shorter text has no index. */
function isWorthAsking(text: string): boolean {
  return /^\d+$/.test(text) || (text.length >= 3 && !text.endsWith(":"));
}

/** Those with the text in their own name come first. A shell's forks are all alike, and count once. */
function best(nodes: Node[], text: string): Node[] {
  const alike = grouped(nodes, (node) =>
    [node.host, node.container, ...captionOf(node)].join("\n"),
  );
  const firsts = [...alike.values()].map(([first]) => first!);
  const rank = ({ label }: Node): number => (label === text ? 0 : label.includes(text) ? 1 : 2);
  return firsts.sort((a, b) => rank(a) - rank(b)).slice(0, SUGGESTIONS);
}

export function SearchBox({
  first = "",
  isLarge = false,
}: {
  first?: string;
  isLarge?: boolean;
}): ReactNode {
  const [text, setText] = useState(first);
  const [settled, setSettled] = useState("");
  const [active, setActive] = useState(-1);
  const [isOpen, setOpen] = useState(false);
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(text.trim()), PAUSE_MS);
    return () => clearTimeout(timer);
  }, [text]);
  useEffect(() => {
    const press = (event: globalThis.KeyboardEvent): void => {
      if (event.key !== "/" || isTyping(event)) return;
      event.preventDefault();
      input.current?.select();
    };
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  }, []);
  const isAsked = isOpen && isWorthAsking(settled) && text.trim() !== "";
  const { data, error } = useQuery({
    queryKey: ["suggestions", settled],
    queryFn: ({ signal }) => {
      const query = { query: [settled], limit: CANDIDATES, timeout: "1s" };
      return body(api.GET("/api/v1/search", { params: { query }, signal }));
    },
    enabled: isAsked,
  });
  const nodes = isAsked && data ? best(data.nodes, settled) : [];
  const leave = (to: string): void => {
    setOpen(false);
    setActive(-1);
    go(to);
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.key === "Escape") setOpen(false);
    if (event.key !== "ArrowDown" && event.key !== "ArrowUp") return;
    event.preventDefault();
    setOpen(true);
    setActive(
      Math.min(Math.max(active + (event.key === "ArrowUp" ? -1 : 1), -1), nodes.length - 1),
    );
  };
  const footer =
    data && (data.cursor || data.nodes.length > nodes.length)
      ? "Press Enter for all matches"
      : nodes.length === 0 && "Nothing recorded matches";
  return (
    <form
      className={isLarge ? "search large" : "search"}
      role="search"
      onSubmit={(event) => {
        event.preventDefault();
        if (nodes[active]) leave(storyOf(nodes[active].id));
        else if (text.trim()) leave(address({ q: text.trim() }));
      }}
    >
      <Search />
      <input
        ref={input}
        role="combobox"
        aria-label="Search"
        aria-expanded={nodes.length > 0}
        aria-controls="suggestions"
        aria-autocomplete="list"
        aria-activedescendant={nodes[active] && `suggestion-${active}`}
        placeholder="Path, pid, address, hash or command"
        autoFocus={isLarge}
        autoComplete="off"
        spellCheck={false}
        value={text}
        onChange={(event) => {
          setText(event.target.value);
          setActive(-1);
          setOpen(true);
        }}
        onBlur={() => setOpen(false)}
        onKeyDown={onKeyDown}
      />
      <div
        className="sheet"
        hidden={!isAsked || !(data ?? error)}
        onMouseDown={(event) => event.preventDefault()}
      >
        <ul
          id="suggestions"
          role="listbox"
          aria-label="Suggestions"
          className="plain"
          hidden={nodes.length === 0}
        >
          {nodes.map((node, at) => (
            <li
              key={node.id}
              id={`suggestion-${at}`}
              className="line"
              role="option"
              aria-selected={at === active}
              onClick={() => leave(storyOf(node.id))}
            >
              <NodeLine node={node} />
            </li>
          ))}
        </ul>
        {(error ?? footer) && <p className="muted prose">{error?.message ?? footer}</p>}
      </div>
    </form>
  );
}
