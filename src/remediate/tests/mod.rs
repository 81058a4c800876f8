mod guards;
mod queue;
mod simulation;
