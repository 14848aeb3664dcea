"""The judge: offensiveness, categories, stance and dialogue risks from one encoder pass."""
