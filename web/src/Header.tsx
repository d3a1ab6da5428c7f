// The bar at the top of every page: the search box, the display preferences and signing out.

import { LogOut, Moon, Sun } from "lucide-react";
import type { ReactNode } from "react";
import { signIn } from "./api/client";
import { theme, timeZone } from "./preferences";
import { SearchBox } from "./search/SearchBox";
import { IconButton, NavLink, RadioGroup } from "./ui/Controls";

type Props = { userName?: string; hasSearch: boolean; searchText: string };

export function Header({ userName, hasSearch, searchText }: Props): ReactNode {
  const isDark = theme.use() === "dark";
  const zone = timeZone.use();
  return (
    <header className="top-bar">
      <NavLink to="?" className="brand">
        <img src="icon.svg" alt="" width="24" height="24" />
        Backtrail
      </NavLink>
      <div className="grow">
        {hasSearch && <SearchBox key={searchText} initialText={searchText} />}
      </div>
      <RadioGroup
        label="Times"
        value={zone}
        options={{ utc: "UTC", local: "Local" }}
        onChange={timeZone.set}
      />
      <IconButton
        icon={isDark ? Sun : Moon}
        label={isDark ? "Light theme" : "Dark theme"}
        onClick={() => theme.set(isDark ? "light" : "dark")}
      />
      <span className="muted">{userName}</span>
      <IconButton icon={LogOut} label="Sign out" onClick={() => signIn("")} />
    </header>
  );
}
