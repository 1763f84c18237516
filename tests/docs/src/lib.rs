//! Compiles and runs the Rust blocks of the README and the manual.

macro_rules! pages {
    ($($name:ident = $path:literal,)*) => {$(
        #[cfg(doctest)]
        #[doc = include_str!(concat!("../../../", $path))]
        mod $name {}
    )*};
}

pages! {
    readme = "README.md",
    coming_from_netty = "docs/coming-from-netty.md",
    guide = "docs/guide.md",
    http = "docs/http.md",
    operations = "docs/operations.md",
    performance = "docs/performance.md",
    pipelines = "docs/pipelines.md",
    policies = "docs/policies.md",
    transports = "docs/transports.md",
}
