//! Each part of a page is copied into the part around it, and escaping can make text six times as long. So
//! a long text stays out of the page, and is escaped piece by piece as the page is sent.

use std::convert::Infallible;

use axum::Extension;
use axum::body::Body;
use axum::response::{Html, IntoResponse, Response};
use gateway::ReplyBytes;
use maud::{Markup, PreEscaped, html};
use parking_lot::Mutex;

const SHORT_BYTES_MAX: usize = 256 << 10;
const PIECE_BYTES: usize = 16 << 10;

/// No text of a user can hold it once that is escaped.
const PLACE_BEGINS: &str = "<!--text ";
const PLACE_ENDS: &str = "-->";

#[derive(Default)]
pub struct LongTexts(Mutex<Vec<String>>);

impl LongTexts {
    /// The text, or if it is long its place.
    pub fn show(&self, text: &str) -> Markup {
        if text.len() <= SHORT_BYTES_MAX {
            return html! { (text) };
        }
        let mut texts = self.0.lock();
        texts.push(text.into());
        PreEscaped(format!("{PLACE_BEGINS}{}{PLACE_ENDS}", texts.len() - 1))
    }

    pub fn send_within(&self, page: Markup) -> Response {
        let mut texts = std::mem::take(&mut *self.0.lock());
        if texts.is_empty() {
            return Html(page.0).into_response();
        }
        let bytes = page.0.len() + texts.iter().map(String::len).sum::<usize>();
        let parts = page.0.split(PLACE_BEGINS).enumerate().map(|(index, part)| {
            let (place, markup) = part.split_once(PLACE_ENDS).filter(|_| index > 0).unwrap_or(("", part));
            let text = place.parse().ok().and_then(|place: usize| texts.get_mut(place));
            escaped_pieces(text.map(std::mem::take).unwrap_or_default()).chain([markup.to_owned()])
        });
        let pieces = parts.collect::<Vec<_>>().into_iter().flatten().map(Ok::<_, Infallible>);
        (Extension(ReplyBytes(bytes)), Html(Body::from_stream(futures::stream::iter(pieces)))).into_response()
    }
}

fn escaped_pieces(text: String) -> impl Iterator<Item = String> {
    let mut sent = 0;
    std::iter::from_fn(move || {
        let piece = &text[sent..text.ceil_char_boundary(sent + PIECE_BYTES)];
        sent += piece.len();
        (!piece.is_empty()).then(|| html! { (piece) }.0)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_page_reads_as_if_its_long_texts_had_been_in_it() {
        let long = |piece: &str| piece.repeat(SHORT_BYTES_MAX);
        let (texts, [first, second, short]) =
            (LongTexts::default(), [long("配<"), long("\"a"), "<!--text 0-->".into()]);
        let (later, _unused) = (texts.show(&second), texts.show(&first));
        let page = texts.send_within(html! { p { (texts.show(&first)) (texts.show(&short)) } (later) });
        let sent = axum::body::to_bytes(page.into_body(), usize::MAX).await.unwrap();
        assert!(sent == html! { p { (first) (short) } (second) }.0);
    }
}
