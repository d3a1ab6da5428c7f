import { type ReactNode, useState } from "react";
import { useTitle } from "./address";
import { refusal, signIn } from "./api/client";
import { Failure } from "./ui/States";

export function SignIn(): ReactNode {
  const [secret, setSecret] = useState("");
  const why = refusal.use();
  useTitle("Sign in");
  return (
    <main className="sign-in">
      <form
        className="card stack"
        onSubmit={(event) => {
          event.preventDefault();
          signIn(secret.trim());
        }}
      >
        <h1 className="brand">
          <img src="icon.svg" alt="" width="32" height="32" />
          Sign in to Backtrail
        </h1>
        {why && <Failure error={new Error(why)} />}
        <label>
          Token
          <input
            type="password"
            autoFocus
            autoComplete="current-password"
            required
            pattern="\s*\w+\s*"
            title="A token starts with bt_"
            value={secret}
            onChange={(event) => setSecret(event.target.value)}
          />
        </label>
        <button className="primary">Sign in</button>
        <p className="muted">Ask an admin for one, or on the server run</p>
        <pre>backtrail token create NAME --role analyst</pre>
      </form>
    </main>
  );
}
