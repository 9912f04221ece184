"""Every use of a part of Ray that is not its public interface. pyproject.toml pins the version that these suit."""
