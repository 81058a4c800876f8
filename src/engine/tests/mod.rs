mod basis;
mod guards;
mod rule;
