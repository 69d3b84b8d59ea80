//! What `volley template render` prints.

use std::io::{self, IsTerminal};

use indexmap::IndexMap;
use serde_json::json;

use crate::model::{Json, Stream};
use crate::output::names;
use crate::output::screen::{Screen, Tone, printable};
use crate::plan::Rendering;

pub(super) fn to_json(renderings: &[Rendering]) -> Json {
    let items = renderings.iter().map(|it| json!({"target": it.target, "content": it.text}));
    json!({"items": Json::from_iter(items)})
}

/// Prints one rendering by itself. Of several, it prints each distinct text under the names of the
/// targets that have it.
pub(super) fn print(renderings: &[Rendering], screen: &mut Screen) {
    if let [only] = renderings {
        // A file or a program gets the very bytes, and a terminal nothing that could drive it.
        let text = if io::stdout().is_terminal() { &printable(&only.text) } else { &only.text };
        return screen.raw(Stream::Stdout, text);
    }
    let mut targets_by_text = IndexMap::<&str, Vec<&str>>::new();
    for Rendering { target, text } in renderings {
        targets_by_text.entry(text).or_default().extend(target.as_deref());
    }
    for (index, (text, targets)) in targets_by_text.iter().enumerate() {
        if index > 0 {
            screen.say(Tone::Plain, "");
        }
        screen.say(Tone::Heading, &format!("==> {} <==", names::all(targets)));
        screen.block(0, Tone::Plain, text);
    }
}
