//! The report as one web page.

mod card;
mod chart;
mod page;
mod template;
mod words;

pub use self::page::render;
