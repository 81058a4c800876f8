mod basis;
mod diagnosis;
mod inspector;
mod limits;
mod rule;
mod scripted_pod;
mod signs;
mod threshold_cpu;
