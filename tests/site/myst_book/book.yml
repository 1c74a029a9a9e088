title: Every feature
substitutions: {card: H100}
