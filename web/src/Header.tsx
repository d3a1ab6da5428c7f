import { LogOut, Moon, Sun } from "lucide-react";
import type { ReactNode } from "react";
import { signIn } from "./api/client";
import { theme, zone } from "./preferences";
import { SearchBox } from "./search/SearchBox";
import { Choice, IconButton, Link } from "./ui/Controls";

type Props = { name?: string; hasSearch: boolean; text: string };

export function Header({ name, hasSearch, text }: Props): ReactNode {
  const [isDark, times] = [theme.use() === "dark", zone.use()];
  return (
    <header className="top">
      <Link to="?" className="brand">
        <img src="icon.svg" alt="" width="24" height="24" />
        Backtrail
      </Link>
      <div className="grow">{hasSearch && <SearchBox key={text} first={text} />}</div>
      <Choice label="Times" value={times} of={{ utc: "UTC", local: "Local" }} set={zone.set} />
      <IconButton
        icon={isDark ? Sun : Moon}
        label={isDark ? "Light theme" : "Dark theme"}
        onClick={() => theme.set(isDark ? "light" : "dark")}
      />
      <span className="muted">{name}</span>
      <IconButton icon={LogOut} label="Sign out" onClick={() => signIn("")} />
    </header>
  );
}
