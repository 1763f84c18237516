//! Starts a group on each backend that is named on the command line, for xtask. It prints a line
//! for each, with tabs between the fields: the name, then `opens` and its capabilities, or `fails`
//! and the error. A last line, `default`, has the backend that a group picks by itself.

use loopgroup::EventLoopGroup;

fn main() {
    for name in std::env::args().skip(1) {
        let start = |backend| {
            EventLoopGroup::builder()
                .threads(1)
                .provider(backend)
                .build()
        };
        match loopgroup::provider().get(&name).and_then(start) {
            Ok(group) => {
                let capabilities = group.backend().capabilities().iter();
                let capabilities: Vec<_> = capabilities.map(ToString::to_string).collect();
                println!("{name}\topens\t{}", capabilities.join(", "));
            }
            Err(error) => println!("{name}\tfails\t{}", error.to_string().replace('\n', " ")),
        }
    }
    if let Ok(group) = EventLoopGroup::new(1) {
        println!("default\t{}", group.backend());
    }
}
