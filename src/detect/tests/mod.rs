mod basis;
mod rule;
