//! Where the parts of a plan's string are in its file.

use std::ops::Range;

use minijinja::machinery;

use crate::model::Span;

/// The place of a part of `text`, which is written in `place`, perhaps indented or with escapes.
pub fn locate(text: &str, part: Range<usize>, place: &Span) -> Span {
    let written = place.text();
    // However YAML lays the text out, it has the same braces in the same order.
    let after_its_brace = || {
        (text.matches('{').count() == written.matches('{').count()).then_some(())?;
        let braces = text.match_indices('{').take_while(|(at, _)| *at <= part.start);
        let (number, (brace, _)) = braces.enumerate().last()?;
        let word = text.get(part.clone())?;
        let earlier = text.get(brace..part.start)?.matches(word).count();
        let (brace, _) = written.match_indices('{').nth(number)?;
        Some(brace + written[brace..].match_indices(word).nth(earlier)?.0)
    };
    match written.find(text).map(|at| at + part.start).or_else(after_its_brace) {
        Some(at) => {
            let start = place.range().start + at;
            Span::new(&place.source, start..start + part.len())
        }
        None => place.clone(),
    }
}

pub fn range(token: &machinery::Span) -> Range<usize> {
    token.start_offset as usize..token.end_offset as usize
}
