mod basis;
mod diagnosis;
mod rule;
mod threshold_cpu;
