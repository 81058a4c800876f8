mod basis;
mod desk;
mod guards;
mod rule;
