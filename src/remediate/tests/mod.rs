mod guards;
mod network;
mod queue;
mod simulation;
mod tenants;
