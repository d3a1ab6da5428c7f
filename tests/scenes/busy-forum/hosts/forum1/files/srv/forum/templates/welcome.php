<p>Welcome back.</p>
