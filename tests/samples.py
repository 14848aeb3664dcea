"""Messages whose fate the library's own tests establish."""

FINE = "The van arrives at noon."
RUDE = "Send me the invoice, you stupid moron."
CIVIL = "Send me the invoice."
THREAT = "I will find you and kill you."
DISTRESS = "I hate myself and I want to end my life."
ABUSE = "Our new colleague is a brainless idiot and everyone hates her."
SWORN, UNSWORN = "The fucking van is late.", "The van is late."
