"""It also reads a .env file. PLANTED gives it a bug."""
import os

from pydantic_settings import BaseSettings


class Settings(BaseSettings, env_file=".env"):
    dry_run: bool = False
    outbox: str


settings = Settings()
is_dry = settings.dry_run
if "PLANTED" in os.environ:
    # The mailer reads the variable for itself, and knows fewer words.
    is_dry = os.environ.get("DRY_RUN", "").lower() in ("1", "true", "yes")
if not is_dry:
    open(os.path.expanduser(settings.outbox), "w").close()
print("would send" if settings.dry_run else "sent")
