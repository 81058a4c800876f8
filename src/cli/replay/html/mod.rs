//! The report as one web page.

mod chart;
mod page;
mod template;

pub use self::page::render;
