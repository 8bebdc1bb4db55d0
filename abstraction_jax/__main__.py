from abstraction_jax.main import run

if __name__ == "__main__":
    run()
