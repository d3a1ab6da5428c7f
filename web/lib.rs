//! Embeds the static files of the explorer, Backtrail's web interface, for the server to serve.
//! `build.rs` bundles the script and the stylesheet from `src/`.

/// One static file of the explorer.
pub struct File {
    /// The URL path at which the file is served.
    pub route: &'static str,
    pub media_type: &'static str,
    pub text: &'static str,
}

/// Every file that the explorer needs.
pub const FILES: [File; 4] = [
    File { route: "/", media_type: "text/html; charset=utf-8", text: include_str!("index.html") },
    File { route: "/icon.svg", media_type: "image/svg+xml", text: include_str!("icon.svg") },
    File {
        route: "/explorer.js",
        media_type: "text/javascript; charset=utf-8",
        text: include_str!(concat!(env!("OUT_DIR"), "/explorer.js")),
    },
    File {
        route: "/explorer.css",
        media_type: "text/css; charset=utf-8",
        text: include_str!(concat!(env!("OUT_DIR"), "/explorer.css")),
    },
];
