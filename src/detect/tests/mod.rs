mod basis;
mod rule;
mod threshold_cpu;
