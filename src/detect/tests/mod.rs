mod basis;
mod diagnosis;
mod limits;
mod rule;
mod threshold_cpu;
