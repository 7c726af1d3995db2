"""What the models of Hugging Face transformers need beyond reproducible operators."""
