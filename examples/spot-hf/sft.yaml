# Arguments for the Hugging Face Trainer.
output_dir: /mnt/volume/sft-8b
max_steps: 40000
learning_rate: 2.0e-5
per_device_train_batch_size: 4

eval_strategy: steps
eval_steps: 250
load_best_model_at_end: true

save_strategy: steps
save_steps: 500
save_total_limit: 3
